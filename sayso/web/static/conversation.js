// Keeps the end of a conversation in view as it grows, unless the reader has scrolled away from it.
(() => {
  let atEnd = false;
  // The observer reports after the next frame, so during a swap `atEnd` is still as it was before.
  const observer = new IntersectionObserver((entries) => (atEnd = entries.at(-1).isIntersecting));
  observer.observe(document.getElementById("newest"));
  for (const change of ["swapped", "grew"]) {
    document.addEventListener(change, ({ target }) => {
      if (!atEnd || !target.closest("main")) return;
      document.getElementById("composer").scrollIntoView({ block: "nearest" });
    });
  }

  // A reload, Back or a copied address must not confirm the same message again.
  const here = new URL(location);
  here.searchParams.delete("sent");
  history.replaceState(history.state, "", here);
})();
