// Keeps what is typed into a form until that form has been taken: through a reload, Back, a live
// update, or a sign-in that ends. Only fields that were touched are kept, and only for this tab.
(() => {
  const { person, sent } = document.body.dataset;
  const prefix = `draft ${person} `;
  const pathOf = (form) => new URL(form.getAttribute("action"), location).pathname;
  const isTick = (field) => field.type === "checkbox" || field.type === "radio";

  function keyOf(field) {
    if (field.form?.getAttribute("method") !== "post" || !field.name) return null;
    // Someone who replaces a masked value is typing a secret.
    const secret = field.defaultValue?.includes("********");
    if (secret || field.type === "hidden" || "revision" in field.dataset) return null;
    // `data-of` ties text that restates everything to the revision that it was typed over.
    return `${prefix}${pathOf(field.form)} ${field.name} ${field.dataset.of ?? ""}`;
  }

  function restore(within) {
    for (const field of within.querySelectorAll("input, textarea, select")) {
      const kept = keyOf(field) && sessionStorage.getItem(keyOf(field));
      if (kept === null) continue;
      if (isTick(field)) field.checked = kept === field.value;
      else field.value = kept;
      if (kept) field.closest("details")?.setAttribute("open", "");
    }
  }

  document.addEventListener("input", ({ target }) => {
    const value = isTick(target) && !target.checked ? "" : target.value;
    if (keyOf(target)) sessionStorage.setItem(keyOf(target), value);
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
  // A page that answers a form has what was typed already.
  if (!("posted" in document.body.dataset)) restore(document);
})();
