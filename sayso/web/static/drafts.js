// Keeps a draft of what is typed into a form until the server accepts that form. A draft survives a
// reload, Back, a live update and an expired sign-in. Only edited fields are kept, for this tab.
// Signing out clears them, and a secret field is never kept.
//
// An edit or an answer passes through several pages, each with other fields. Its form has a
// `data-version` that names those fields, and a `data-page` address that renders them again. Its
// draft is the latest such page, plus what was typed there.
(() => {
  const posted = "posted" in document.body.dataset;
  const FIELDS = "input, textarea, select";
  const read = (key) => JSON.parse(sessionStorage.getItem(key));
  const write = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));
  const pathOf = (form) => new URL(form.getAttribute("action"), location).pathname;
  const prefixOf = (path) => `draft ${document.body.dataset.person} ${path} `;
  const pageKey = (path) => `${prefixOf(path)}page`;
  // The count of a list's added rows, as the server sent it.
  const counts = new WeakMap();

  function nameOf({ form, name, dataset }) {
    const version = name.startsWith("f-") || name === "json" ? `page ${form.dataset.version} ` : "";
    // `data-of` tells apart forms that post to one path.
    return `${prefixOf(pathOf(form))}${version}${name} ${dataset.of ?? ""}`;
  }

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

  function dropPage(path) {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith(pageKey(path))) sessionStorage.removeItem(key);
  }

  function keepPage(form) {
    const { version, page } = form.dataset;
    if (!version || read(pageKey(pathOf(form)))?.version === version) return;
    dropPage(pathOf(form));
    write(pageKey(pathOf(form)), { version, page });
  }

  // Returns the fields that it changed.
  function restore(within) {
    const restored = [];
    // Counts go first, so that the rows exist when their own drafts are looked for.
    for (const selector of ["[data-rows]", `:is(${FIELDS}):not([data-rows])`]) {
      for (const field of within.querySelectorAll(selector)) {
        const kept = keyOf(field) && read(keyOf(field));
        if (field.dataset.rows) counts.set(field, servedValue(field));
        if (kept === null || kept === servedValue(field)) continue;
        if (field.type === "checkbox") field.checked = kept;
        else if (field.type === "radio") field.checked = kept === field.value;
        else field.value = kept;
        field.dispatchEvent(new Event("restored", { bubbles: true }));
        for (let box = field; (box = box.parentElement.closest("details")); ) box.open = true;
        restored.push(field);
      }
    }
    return restored;
  }

  const keysIn = (form) => [...form.querySelectorAll(FIELDS)].map(nameOf).filter((key) => read(key) !== null);

  function discard({ path, keys, version }) {
    for (const key of keys) sessionStorage.removeItem(key);
    if (version) dropPage(path);
  }

  const draftIn = (form) => ({ path: pathOf(form), keys: keysIn(form), version: form.dataset.version });

  function announce(form) {
    const notice = document.getElementById("restored").content.firstElementChild.cloneNode(true);
    notice.querySelector("input").addEventListener("click", () => {
      discard(draftIn(form));
      form.reset();
      if (form.dataset.version) location.replace(form.getAttribute("action"));
      else location.reload();
    });
    form.prepend(notice);
  }

  document.addEventListener("input", ({ target }) => {
    const key = keyOf(target);
    if (!key) return;
    keepPage(target.form);
    const value = target.type === "checkbox" ? target.checked : target.value;
    // Text that has lost one of its masks may have a real secret in its place.
    const masks = Number(target.dataset.masks ?? (target.name.endsWith("-secret") ? Infinity : 0));
    const isSecret = String(value).split("********").length <= masks;
    if (isSecret || (value === servedValue(target) && !posted)) sessionStorage.removeItem(key);
    else write(key, value);
  });
  document.addEventListener("submit", ({ target }) => {
    if (target.matches(".me")) sessionStorage.clear();
    else if (target.getAttribute("method") === "post") write("sending", draftIn(target));
  });
  document.addEventListener("swapped", ({ target }) => restore(target));

  // `data-sent` is the path of a form that was accepted. A queued one is accepted by a live update.
  let sending = read("sending");
  sessionStorage.removeItem("sending");
  function discardIfSent() {
    const { sent } = document.body.dataset;
    if (!sent || ![sent, `${sent}/edit`].includes(sending?.path)) return;
    discard(sending);
    sending = null;
  }
  document.addEventListener("refreshed", discardIfSent);
  discardIfSent();

  const drafted = new Set();
  const form = document.querySelector("form[data-version]");
  const latest = form && read(pageKey(pathOf(form)));
  const isOfOnePost = (version) => version.split(" ")[0] === form.dataset.version.split(" ")[0];
  if (form && posted && sending?.version) {
    keepPage(form);
  } else if (latest && new URLSearchParams(location.search).has("draft")) {
    // The versions differ if the server no longer has that page, or its form was accepted.
    if (latest.version === form.dataset.version) drafted.add(form);
    else dropPage(pathOf(form));
  } else if (latest && latest.version !== form.dataset.version && (!posted || isOfOnePost(latest.version))) {
    return location.replace(latest.page);
  }
  for (const field of restore(document)) drafted.add(field.form);
  drafted.forEach(announce);
})();
