// Keeps a page fresh. On any event it fetches the page again and swaps the `data-live` regions
// that changed. The arguments under review are never such a region.
(() => {
  const { source, person } = document.body.dataset;
  const title = document.title.replace(/^\(\d+\+?\) /, "");
  const shown = new WeakMap();
  const tabs = new BroadcastChannel("sayso");
  let due = false, busy = false, pressed = false, streaming = true, reachable = true, deadline;

  function showConnection() {
    const ended = !document.getElementById("signed-out").hidden;
    document.getElementById("offline").hidden = ended || (streaming && reachable);
  }

  function typedIn(region) {
    const fields = region.querySelectorAll("textarea, input:not([type]), [type=number], [type*=date], [type=time]");
    return [...fields].filter((field) => field.value);
  }

  function swap(region, fresh) {
    // A region with forms is compared by its `data-live` value, as its markup differs on every
    // fetch.
    const state = fresh.dataset.live || fresh.innerHTML;
    if (state === (shown.get(region) ?? (region.dataset.live || region.innerHTML))) return;
    shown.set(region, state);
    const typed = typedIn(region);
    if (typed.length && !fresh.dataset.live) return freeze(region);
    const opened = [...region.querySelectorAll("[id][open]")].map((element) => element.id);
    const refocus = focusIn(region);
    region.replaceChildren(...fresh.childNodes);
    region.classList.remove("frozen");
    for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
    region.dispatchEvent(new Event("swapped", { bubbles: true }));
    for (const field of typed) {
      const twin = document.getElementById(field.id);
      if (twin) twin.value = field.value;
      else region.append(Object.assign(field, { readOnly: true }));
    }
    refocus();
  }

  // Disables the region's buttons, but keeps what was typed.
  function freeze(region) {
    region.classList.add("frozen");
    for (const button of region.querySelectorAll("button")) button.disabled = true;
  }

  // Returns a function that puts the focus back: where it was, or on the nearest row that is left.
  function focusIn(region) {
    const was = document.activeElement;
    if (!region.contains(was) || was === region) return () => {};
    const { selectionStart, selectionEnd } = was;
    const rows = [...region.querySelectorAll("[data-item]")];
    const at = Math.max(0, rows.indexOf(was.closest("li")?.querySelector("[data-item]")));
    const ids = [was, ...rows.slice(at), ...rows.slice(0, at).reverse()].map((each) => each.id);
    return () => {
      const alike = [...region.querySelectorAll(was.tagName)];
      const same = !was.id && alike.find((each) => each.textContent === was.textContent);
      const now = same || ids.map((id) => document.getElementById(id)).find(Boolean) || region;
      if (now === region) region.tabIndex = -1;
      now.focus({ preventScroll: true });
      if (now.id === was.id && selectionStart != null) now.setSelectionRange(selectionStart, selectionEnd);
    };
  }

  async function fetchAndSwap() {
    // Do not follow a redirect, which leads to the sign-in page. Fetching that page could replace
    // the CSRF cookie of a sign-in form that is opening at the same moment.
    const response = await fetch(source, { redirect: "manual", signal: AbortSignal.timeout(20_000) });
    if (!response.ok && response.type !== "opaqueredirect") throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const ours = page.body.dataset.person === person;
    document.getElementById("signed-out").hidden = ours;
    if (!ours) return;
    // Replacing what is under a pressed pointer would lose the click.
    if (pressed) return void (due = true);
    const { waiting } = page.body.dataset;
    document.title = waiting === "0" ? title : `(${waiting}) ${title}`;
    document.body.dataset.sent = page.body.dataset.sent;
    for (const region of document.querySelectorAll("[data-live]")) {
      // Not `region.id`: in a form, that is its field named "id".
      const fresh = page.getElementById(region.getAttribute("id"));
      if (fresh) swap(region, fresh);
    }
    for (const notice of document.querySelectorAll("form .closed")) {
      const stops = Boolean(notice.querySelector("[data-stops]"));
      for (const button of notice.closest("form").querySelectorAll(".approve, .reject, .primary")) button.disabled = stops;
    }
    refreshAtDeadline(new Date(page.body.dataset.now));
    document.dispatchEvent(new Event("refreshed"));
  }

  // A deadline passes with no event if no worker is up. It is measured by the server's clock.
  function refreshAtDeadline(now) {
    const waits = [...document.querySelectorAll("main .left time")].map((time) => new Date(time.dateTime) - now);
    clearTimeout(deadline);
    // A page gives whole seconds, so wait for one more.
    const soonest = Math.min(...waits.map((wait) => wait + 1000).filter((wait) => wait > 0));
    if (soonest < 60_000) deadline = setTimeout(refresh, soonest);
  }

  async function refresh() {
    due = true;
    if (busy) return;
    busy = true;
    while (due) {
      due = false;
      const began = performance.now();
      reachable = await fetchAndSwap().then(() => true, () => false);
      showConnection();
      // Throttle, so that a tab takes a small share of the server's time however many events come.
      const rest = Math.min(5000, Math.max(400, 4 * (performance.now() - began)));
      await new Promise((resume) => setTimeout(resume, document.hidden ? 3000 : rest));
    }
    busy = false;
  }

  function hear(connected) {
    streaming = connected;
    refresh();
  }

  function listen(tell) {
    const stream = new EventSource("/v1/events");
    stream.onopen = stream.onmessage = () => tell(true);
    stream.onerror = () => {
      tell(false);
      if (stream.readyState === EventSource.CLOSED) setTimeout(listen, 5000, tell);
    };
  }

  // Browsers allow six connections to a host, so one tab holds the stream and tells the others.
  if (navigator.locks) {
    tabs.onmessage = ({ data }) => hear(data);
    navigator.locks.request("sayso-events", () => new Promise(() => listen((connected) => {
      tabs.postMessage(connected);
      hear(connected);
    })));
  } else {
    listen(hear);
  }

  addEventListener("pointerdown", ({ button }) => (pressed = button === 0));
  for (const end of ["pointerup", "pointercancel", "pointermove"]) {
    addEventListener(end, ({ buttons }) => (pressed &&= buttons > 0));
  }
  addEventListener("pageshow", ({ persisted }) => persisted && refresh());
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  // Time passes and workers stop without any event.
  setInterval(() => document.hidden || refresh(), 30_000);
  refresh();
})();
