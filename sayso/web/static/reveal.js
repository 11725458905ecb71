// Shows revealed values in place, so that the page keeps its scroll position and what was typed.
document.addEventListener("click", async (event) => {
  const button = event.target.closest("button[name=reveal]");
  if (!button) return;
  event.preventDefault();
  if (button.hasAttribute("aria-busy")) return;
  button.setAttribute("aria-busy", "true");
  const body = new URLSearchParams({ csrf: button.form.elements.csrf.value, reveal: button.value });
  const html = await fetch(button.formAction, { method: "POST", body, signal: AbortSignal.timeout(20_000) })
    .then((response) => response.text())
    .catch(() => "");
  const revealed = new DOMParser().parseFromString(html, "text/html").querySelector(".revealed");
  const failed = Object.assign(document.createElement("p"), {
    className: "revealed fault",
    textContent: "The values could not be fetched. Reload the page, and try again.",
  });
  button.closest(".guesses").querySelector("[role=status]").replaceChildren(revealed ?? failed);
  button.removeAttribute("aria-busy");
});

// A browser may keep a page in memory for Back. It must keep no value with it.
addEventListener("pagehide", () => {
  for (const values of document.querySelectorAll(".revealed .pairs")) values.parentElement.remove();
});
