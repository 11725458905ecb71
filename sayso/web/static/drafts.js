// Keeps a draft of what is typed into a form until the server accepts that form. A draft survives a
// reload, Back, a live update and an expired sign-in. Only edited fields are kept, for this tab.
// Signing out clears them, and text that is typed over a masked value is never kept.
(() => {
  const { person } = document.body.dataset;
  const posted = "posted" in document.body.dataset;
  const FIELDS = "input, textarea, select";
  const pathOf = (form) => new URL(form.getAttribute("action"), location).pathname;
  // The count of a list's added rows, as the server sent it.
  const counts = new WeakMap();

  // `data-of` tells apart forms that post to one path.
  const nameOf = (field) => `draft ${person} ${pathOf(field.form)} ${field.name} ${field.dataset.of ?? ""}`;

  function keyOf(field) {
    if (field.form?.getAttribute("method") !== "post" || !field.name) return null;
    if ("revision" in field.dataset || (field.type === "hidden" && !field.dataset.rows)) return null;
    return nameOf(field);
  }

  function servedValue(field) {
    if (field.type === "checkbox") return field.defaultChecked;
    if (field.type === "radio") return field.form.querySelector(`[name="${CSS.escape(field.name)}"][checked]`)?.value ?? "";
    if (field.type === "hidden") return counts.get(field) ?? field.dataset.rows;
    return field.defaultValue ?? field.querySelector("option[selected]")?.value ?? "";
  }

  // Returns the fields that it changed. `over` lists the served values that a draft was typed over.
  function restore(within) {
    const restored = [];
    // Counts go first, so that the rows exist when their own drafts are looked for.
    for (const selector of ["[data-rows]", `:is(${FIELDS}):not([data-rows])`]) {
      for (const field of within.querySelectorAll(selector)) {
        const served = field.form && servedValue(field);
        if (field.dataset.rows) counts.set(field, served);
        const kept = keyOf(field) && JSON.parse(sessionStorage.getItem(keyOf(field)));
        // Skip a draft if the server's value has changed since, or it would undo that change.
        if (!kept?.over.includes(served) || kept.value === served) continue;
        if (field.type === "checkbox") field.checked = kept.value;
        else if (field.type === "radio") field.checked = kept.value === field.value;
        else field.value = kept.value;
        field.dispatchEvent(new Event("restored", { bubbles: true }));
        field.closest("details")?.setAttribute("open", "");
        restored.push(field);
      }
    }
    return restored;
  }

  const keysIn = (form) => [...form.querySelectorAll(FIELDS)].map(nameOf);

  function announce(form) {
    const notice = document.getElementById("restored").content.firstElementChild.cloneNode(true);
    notice.querySelector("input").addEventListener("click", () => {
      for (const key of keysIn(form)) sessionStorage.removeItem(key);
      form.reset();
      location.reload();
    });
    form.prepend(notice);
  }

  document.addEventListener("input", ({ target }) => {
    const key = keyOf(target);
    if (!key) return;
    const value = target.type === "checkbox" ? target.checked : target.value;
    // On a page that shows what was posted, the draft still applies to the form as it began.
    const earlier = (posted && JSON.parse(sessionStorage.getItem(key))?.over) || [];
    const over = [...new Set([...earlier, servedValue(target)])];
    // Do not store a field whose mask was removed: the person may be typing a real secret.
    const unmasked = String(value).split("********").length <= (target.dataset.masks ?? 0);
    if (unmasked || over.every((served) => served === value)) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, JSON.stringify({ value, over }));
  });
  document.addEventListener("submit", ({ target }) => {
    if (target.matches(".me")) sessionStorage.clear();
    else if (target.getAttribute("method") === "post") {
      const keys = keysIn(target).filter((key) => sessionStorage.getItem(key));
      sessionStorage.setItem("sending", JSON.stringify({ path: pathOf(target), keys }));
    }
  });
  document.addEventListener("swapped", ({ target }) => restore(target));

  // `data-sent` is the path of a form that was accepted. A queued one is accepted by a live update.
  const sending = JSON.parse(sessionStorage.getItem("sending"));
  sessionStorage.removeItem("sending");
  function discardIfSent() {
    const { sent } = document.body.dataset;
    if (!sent || ![sent, `${sent}/edit`].includes(sending?.path)) return;
    for (const key of sending.keys.splice(0)) sessionStorage.removeItem(key);
  }
  document.addEventListener("refreshed", discardIfSent);
  discardIfSent();
  new Set(restore(document).map((field) => field.form)).forEach(announce);
})();
