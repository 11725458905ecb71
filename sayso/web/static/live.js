// Keeps a page fresh. On any event it fetches the page again and swaps the `data-live` regions
// that changed. The arguments under review are never such a region.
(() => {
  const { source, person } = document.body.dataset;
  const title = document.title.replace(/^\(\d+\+?\) /, "");
  const regions = [...document.querySelectorAll("[data-live]")];
  const shown = new Map(regions.map((region) => [region, region.dataset.live]));
  const tabs = new BroadcastChannel("sayso");
  let due = false, busy = false, pressed = false, streaming = true, reachable = true;

  function showConnection() {
    const ended = !document.getElementById("signed-out").hidden;
    document.getElementById("offline").hidden = ended || (streaming && reachable);
  }

  function isTyped(region) {
    const fields = region.querySelectorAll("textarea, input:not([type]), input[type=number]");
    return [...fields].some((field) => field.value);
  }

  function swap(region, fresh) {
    // A region with forms names its state, because its markup differs on every fetch.
    const state = fresh.dataset.live || fresh.innerHTML;
    if (state === shown.get(region)) return;
    if (isTyped(region)) {
      for (const button of region.querySelectorAll("button")) button.disabled = !fresh.dataset.live;
      return;
    }
    shown.set(region, state);
    const kept = (selector) => [...region.querySelectorAll(selector)].map((element) => element.id);
    const [ticked, opened, [focused]] = ["[id]:checked", "[id][open]", "[id]:focus"].map(kept);
    region.replaceChildren(...fresh.childNodes);
    for (const id of ticked) document.getElementById(id)?.setAttribute("checked", "");
    for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
    document.getElementById(focused)?.focus({ preventScroll: true });
  }

  async function fetchAndSwap() {
    const response = await fetch(source, { signal: AbortSignal.timeout(20_000) });
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const ours = page.body.dataset.person === person;
    document.getElementById("signed-out").hidden = ours;
    if (!ours) return;
    // Replacing what is under a pressed pointer would lose the click.
    if (pressed) return void (due = true);
    const { waiting } = page.body.dataset;
    document.title = waiting === "0" ? title : `(${waiting}) ${title}`;
    for (const region of regions) {
      // Not `region.id`: in a form, that is its field named "id".
      const fresh = page.getElementById(region.getAttribute("id"));
      if (fresh) swap(region, fresh);
    }
    document.dispatchEvent(new Event("refreshed"));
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
      // However many events come, a tab takes only a small share of the server's time.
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
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  // Time passes and workers stop without any event.
  setInterval(() => document.hidden || refresh(), 30_000);
  refresh();
})();
