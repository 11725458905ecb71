// Keeps the checkboxes that select requests for a batch, for this tab. A tick applies to one
// revision of one request. The boxes have `autocomplete="off"`, or a browser would restore them by
// position.
(() => {
  const key = `ticks ${document.body.dataset.person}`;
  const all = (selector) => [...document.querySelectorAll(selector)];
  const boxes = () => all("input[data-revision]");
  const byId = (id) => document.getElementById(id);

  // By request: the revision that was ticked, or null if its tick was taken off.
  const read = () => new Map(JSON.parse(sessionStorage.getItem(key)));
  function update(change) {
    const ticks = read();
    change(ticks);
    sessionStorage.setItem(key, JSON.stringify([...ticks]));
  }

  function elsewhere() {
    const here = new Set(boxes().map((box) => box.value));
    return [...read()].filter(([id, revision]) => revision && !here.has(id)).map(([id]) => id);
  }

  function show() {
    // If the list is complete, a ticked request that is not on it has been settled.
    if (byId("complete")) update((ticks) => elsewhere().forEach((id) => ticks.delete(id)));
    const ticks = read();
    for (const box of boxes()) {
      const kept = ticks.get(box.value);
      box.checked = kept === undefined ? box.defaultChecked : kept === box.dataset.revision;
    }
    if (byId("review")) showCount(boxes().filter((box) => box.checked).length, elsewhere().length);
  }

  function showCount(here, away) {
    const [button, every, count] = [byId("review"), byId("pick-all"), here + away];
    const most = Number(button.form.dataset.most);
    button.hidden = !count && !every;
    button.disabled = !count || count > most;
    button.classList.toggle("primary", count > 0);
    byId("picked").textContent = count ? ` (${count})` : "";
    byId("untick").hidden = !count;
    byId("elsewhere").textContent =
      count > most ? `At most ${most} at once` : away ? `${away} not on this page` : "";
    if (!every) return;
    every.checked = here === boxes().length;
    every.indeterminate = here > 0 && !every.checked;
  }

  document.addEventListener("change", ({ target }) => {
    const changed = target.id === "pick-all" ? boxes() : boxes().filter((box) => box === target);
    update((ticks) => {
      for (const box of changed) ticks.set(box.value, target.checked ? box.dataset.revision : null);
    });
    show();
  });
  document.addEventListener("click", ({ target }) => {
    if (target.id !== "untick") return;
    update((ticks) => ticks.forEach((_, id) => ticks.set(id, null)));
    show();
    (byId("pick-all") ?? document.querySelector("[data-item]")).focus();
  });
  byId("requests")?.addEventListener("formdata", ({ formData }) => {
    for (const id of elsewhere()) formData.append("id", id);
  });

  update((ticks) => all("[data-untick]").forEach((each) => ticks.delete(each.dataset.untick)));
  addEventListener("pageshow", show);
  document.addEventListener("refreshed", show);
  show();
})();
