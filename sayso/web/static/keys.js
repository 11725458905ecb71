// Keyboard shortcuts. A key activates the element with that `data-key`. No single key decides a
// request: the key moves the focus, and Enter sends.
(() => {
  const dialog = document.getElementById("keys");
  const opener = document.getElementById("show-keys");
  const wanted = document.getElementById("use-keys");
  const apply = () => document.documentElement.classList.toggle("keys", wanted.checked);

  opener.hidden = false;
  opener.addEventListener("click", () => dialog.showModal());
  wanted.addEventListener("change", () => {
    apply();
    localStorage.setItem("shortcuts", wanted.checked ? "on" : "off");
  });
  wanted.checked = localStorage.getItem("shortcuts") !== "off";
  apply();

  function step(by) {
    const items = [...document.querySelectorAll("[data-item]")];
    const here = items.indexOf(document.activeElement.closest(".row")?.querySelector("[data-item]"));
    items[here < 0 ? 0 : here + by]?.focus();
  }

  function follow(key) {
    const target = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (target?.matches("a, [data-press], [type=button]")) target.click();
    else if (target) {
      target.closest("details")?.setAttribute("open", "");
      target.focus();
    } else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
    else if (key === "x") document.activeElement.closest(".row")?.querySelector("input")?.click();
    else if (key === "u") location.assign("/");
    else return false;
    return true;
  }

  // Back returns the focus to the row that was opened, or if that has gone, to the nearest one left.
  document.addEventListener("click", ({ target }) => {
    const ids = [...document.querySelectorAll("[data-item]")].map((item) => item.id);
    const at = ids.indexOf(target.closest("[data-item]")?.id);
    if (at >= 0) history.replaceState({ rows: [...ids.slice(at), ...ids.slice(0, at).reverse()] }, "");
  });
  history.state?.rows?.map((id) => document.getElementById(id)).find(Boolean)?.focus();

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const typing = target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
    if (dialog.open || event.isComposing) return;
    if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.matches("textarea")) {
      target.form.requestSubmit(target.form.querySelector("button"));
    } else if (key === "Escape" && typing) {
      target.blur();
    } else if (wanted.checked && !typing && !event.ctrlKey && !event.metaKey && !event.altKey) {
      if (key.length === 1 && follow(key)) event.preventDefault();
    }
  });
})();
