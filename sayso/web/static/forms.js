// Optional enhancements, such as busy buttons and local times. Every page works without them.
(() => {
  document.documentElement.classList.add("scripts");
  // The server needs the time zone to know when the viewer's days begin and end.
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  document.cookie = `sayso_zone=${timeZone}; path=/; max-age=31536000; samesite=lax`;
  const all = (selector) => [...document.querySelectorAll(selector)];
  const comment = () => document.getElementById("comment")?.value ?? "";

  function showLocalTimes() {
    const hour = { hour: "numeric", minute: "2-digit" };
    for (const time of all("time[datetime]")) {
      const at = new Date(time.dateTime);
      time.title = at.toLocaleString(undefined, { dateStyle: "full", timeStyle: "long" });
      if (!("clock" in time.dataset)) continue;
      const today = at.toDateString() === new Date().toDateString();
      const year = at.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
      const parts = today ? hour : { day: "numeric", month: "short", year, ...hour };
      time.textContent = at.toLocaleString(undefined, parts);
    }
  }

  document.addEventListener("change", ({ target }) => {
    if (target.name === "for") target.form.querySelector("[name=scope][value=agent]").click();
  });

  // The button is not disabled, since that would drop its value. Sending twice is harmless.
  document.addEventListener("submit", ({ target, submitter }) => {
    if (target.matches("#allow")) {
      target.elements.comment.value = comment();
      target.elements.private.value = document.getElementById("private-approve")?.value ?? "";
    }
    if (target.method === "post") submitter?.setAttribute("aria-busy", "true");
  });

  // The second click of a double click must not press a button on the page that has just loaded.
  let clicked = false;
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && !clicked && event.target.closest("form button")) event.preventDefault();
    clicked = true;
  });

  document.addEventListener("click", ({ target }) => {
    const details = target.closest(".others summary, .private > summary")?.parentElement;
    if (!details || details.open) return;
    const field = details.querySelector("[data-key]") ?? details.querySelector(".field [id], [name=private]");
    setTimeout(() => field.focus());
  });

  // Someone who wrote a comment and then chose to reject may mean it as the reason. It is selected,
  // so that typing replaces it.
  document.addEventListener("focusin", ({ target }) => {
    if (!target.matches("#reason") || target.value) return;
    target.value = comment();
    target.select();
  });

  addEventListener("pageshow", () => {
    for (const button of all("[aria-busy]")) button.removeAttribute("aria-busy");
    showLocalTimes();
  });
  document.addEventListener("refreshed", showLocalTimes);
  showLocalTimes();
})();
