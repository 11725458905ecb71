// Comforts that every page can do without: busy buttons, the selection's count, local times.
(() => {
  document.documentElement.classList.add("scripts");
  const all = (selector) => [...document.querySelectorAll(selector)];
  const picks = () => all("#requests input[name=id]");
  const comment = () => document.getElementById("comment")?.value ?? "";

  function showSelection() {
    const button = document.getElementById("review");
    if (!button) return;
    const count = picks().filter((pick) => pick.checked).length;
    button.disabled = !count;
    button.classList.toggle("primary", count > 0);
    document.getElementById("picked").textContent = count ? ` (${count})` : "";
    const every = document.getElementById("pick-all");
    every.checked = count === picks().length;
    every.indeterminate = count > 0 && !every.checked;
  }

  function showLocalTimes() {
    const hour = { hour: "numeric", minute: "2-digit" };
    for (const time of all("time[datetime]")) {
      const at = new Date(time.dateTime);
      time.title = at.toLocaleString(undefined, { dateStyle: "full", timeStyle: "long" });
      if (!("clock" in time.dataset)) continue;
      const today = at.toDateString() === new Date().toDateString();
      const parts = today ? hour : { day: "numeric", month: "short", ...hour };
      time.textContent = at.toLocaleString(undefined, parts);
    }
  }

  document.addEventListener("change", ({ target }) => {
    if (target.id === "pick-all") for (const pick of picks()) pick.checked = target.checked;
    if (target.name === "for") target.form.querySelector("[name=scope][value=agent]").checked = true;
    showSelection();
  });

  // The button is not disabled, since that would drop its value. Sending twice is harmless.
  document.addEventListener("submit", ({ target, submitter }) => {
    if (target.matches("#allow")) target.elements.comment.value = comment();
    if (target.method === "post") submitter?.setAttribute("aria-busy", "true");
  });

  document.addEventListener("click", ({ target }) => {
    const details = target.closest(".others summary")?.parentElement;
    if (details && !details.open) setTimeout(() => details.querySelector("[data-key]").focus());
  });

  // Someone who wrote a comment and then chose to reject meant it as the reason.
  document.addEventListener("focusin", ({ target }) => {
    if (target.matches("#reason")) target.value ||= comment();
  });

  function dress() {
    showSelection();
    showLocalTimes();
  }
  addEventListener("pageshow", () => {
    for (const button of all("[aria-busy]")) button.removeAttribute("aria-busy");
    dress();
  });
  document.addEventListener("refreshed", dress);
  dress();
})();
