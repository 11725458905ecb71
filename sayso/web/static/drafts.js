// Keeps a draft of what is typed into a form until the server accepts that form. A draft survives a
// reload, Back, a live update and an expired sign-in. Only edited fields are kept, for this tab.
// Signing out clears them, and text that is typed over a masked value is never kept.
(() => {
  const { person, sent } = document.body.dataset;
  const posted = "posted" in document.body.dataset;
  const prefix = `draft ${person} `;
  const pathOf = (form) => new URL(form.getAttribute("action"), location).pathname;
  const isTick = (field) => field.type === "checkbox" || field.type === "radio";

  function keyOf(field) {
    if (field.form?.getAttribute("method") !== "post" || !field.name) return null;
    if (field.type === "hidden" || "revision" in field.dataset) return null;
    // `data-of` tells apart forms that post to one path.
    return `${prefix}${pathOf(field.form)} ${field.name} ${field.dataset.of ?? ""}`;
  }

  function servedValue(field) {
    if (isTick(field)) return "";
    return field.defaultValue ?? field.querySelector("option[selected]")?.value ?? "";
  }

  function restore(within) {
    for (const field of within.querySelectorAll("input, textarea, select")) {
      const kept = keyOf(field) && JSON.parse(sessionStorage.getItem(keyOf(field)));
      // Skip a draft if the server's value has changed since, or it would undo that change.
      if (kept?.over !== servedValue(field)) continue;
      if (isTick(field)) field.checked = kept.value === field.value;
      else field.value = kept.value;
      field.closest("details")?.setAttribute("open", "");
    }
  }

  document.addEventListener("input", ({ target }) => {
    const key = keyOf(target);
    if (!key) return;
    const value = isTick(target) && !target.checked ? "" : target.value;
    const earlier = posted && JSON.parse(sessionStorage.getItem(key));
    const over = earlier ? earlier.over : servedValue(target);
    // Do not store a field whose mask was removed: the person may be typing a real secret.
    const masks = (text) => text.split("********").length;
    if (value === over || masks(value) < masks(over)) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, JSON.stringify({ value, over }));
  });
  document.addEventListener("submit", ({ target }) => {
    if (target.matches(".me")) sessionStorage.clear();
    else if (target.getAttribute("method") === "post") sessionStorage.setItem("sending", pathOf(target));
  });
  document.addEventListener("swapped", ({ target }) => restore(target));

  const isUnder = (path) => [" ", "/"].some((next) => `${path} `.startsWith(sent + next));
  if (sent && isUnder(sessionStorage.getItem("sending"))) {
    const ours = Object.keys(sessionStorage).filter((key) => key.startsWith(prefix));
    for (const key of ours) if (isUnder(key.slice(prefix.length))) sessionStorage.removeItem(key);
  }
  sessionStorage.removeItem("sending");
  // The response to a POST already contains what was typed.
  if (!posted) restore(document);
})();
