// Helps with the fields of an edit or a form: adds a row without a trip to the server, and gives a
// minus sign to the phones whose number pad has none.
(() => {
  // Adds rows until the list has as many as its hidden `-rows` field says.
  function grow(count) {
    const list = count.parentElement;
    const [rows, template, button] = [".rows", "template", ".add"].map((each) => list.querySelector(`:scope > ${each}`));
    if (!template) return void (count.value = count.dataset.rows);
    for (let made = Number(count.dataset.rows); made < count.value; count.dataset.rows = ++made) {
      const row = template.innerHTML.replaceAll(`${button.value}-next`, `${button.value}-n${made}`);
      rows.insertAdjacentHTML("beforeend", row);
    }
    button.hidden = "single" in count.dataset;
  }

  const changed = (field) => field.dispatchEvent(new Event("input", { bubbles: true }));

  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button?.matches("template + .add")) {
      event.preventDefault();
      const count = button.parentElement.querySelector(":scope > [data-rows]");
      count.value = Number(count.value) + 1;
      changed(count);
      const row = button.parentElement.querySelector(":scope > .rows").lastElementChild;
      row.querySelector(":scope > .fields :is(input:not([type=hidden]), select, textarea, .add)")?.focus();
    } else if (button?.matches(".sign")) {
      const field = button.previousElementSibling;
      field.value = /^\s*[-−]/.test(field.value) ? field.value.replace(/[-−]/, "") : `-${field.value.trim()}`;
      changed(field);
      field.focus();
    }
  });
  for (const type of ["input", "restored"]) {
    document.addEventListener(type, ({ target }) => {
      if (target.matches("[data-rows]")) grow(target);
      // A closed row shows the item as it was, so it must say that it has been changed.
      for (let row = target; (row = row.parentElement.closest(".rows details")); ) row.classList.add("changed");
    });
  }
  // A browser will not send a half-typed date, and can say so only if the field is in view.
  document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
})();
