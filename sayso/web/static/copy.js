// A button with `data-copies` puts the text of the element that it names on the clipboard, and
// reports in the element that follows it. Without JavaScript the button stays hidden, and one click
// selects the whole text.
(() => {
  function reveal() {
    for (const button of document.querySelectorAll("[data-copies]")) button.hidden = false;
  }

  async function copy(source) {
    try {
      await navigator.clipboard.writeText(source.textContent);
      return true;
    } catch {
      // A page served over plain HTTP has no `navigator.clipboard`, except on localhost.
      // A selection leaves out the last line break, so supply the exact text.
      const supply = (event) => {
        event.clipboardData.setData("text/plain", source.textContent);
        event.preventDefault();
      };
      getSelection().selectAllChildren(source);
      document.addEventListener("copy", supply);
      const copied = document.execCommand("copy");
      document.removeEventListener("copy", supply);
      return copied;
    }
  }

  document.addEventListener("click", async ({ target }) => {
    const button = target.closest("[data-copies]");
    if (!button) return;
    const copied = await copy(document.getElementById(button.dataset.copies));
    for (const each of document.querySelectorAll("[data-copies]")) each.nextElementSibling.textContent = "";
    button.nextElementSibling.textContent = copied ? "Copied." : "The text is selected. Copy it with your browser.";
  });
  document.addEventListener("swapped", reveal);
  reveal();
})();
