// Shows the agent's words as they are written, until the timeline has them.
(() => {
  // Browsers allow six connections to a host, and live.js holds one. So only a visible tab streams,
  // and at most this many of those. Any other tab gets each turn when that is complete.
  const SLOTS = 3;
  const box = document.getElementById("writing");
  const wanted = () => document.querySelector("#streamed [data-run]")?.dataset;
  let current = null;

  // As on the server, characters that could hide or reorder text are spelt out. Joiners and
  // variation selectors stay, because words and emoji are written with them.
  const visible = (text) => text.replace(/(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (char) => `\\u${char.codePointAt(0).toString(16).padStart(4, "0")}`);

  function draw() {
    const words = current && current.step >= Number(wanted()?.step) ? current.text : "";
    box.lastElementChild.textContent = visible(words);
    box.hidden = !words;
    if (words) box.dispatchEvent(new Event("grew", { bubbles: true }));
  }

  // Resolves once `mine` is stopped, or its run has ended.
  function listen(mine) {
    return new Promise((done) => {
      if (mine !== current) return done();
      const stream = new EventSource(`/v1/runs/${encodeURIComponent(mine.run)}/stream`);
      mine.stop = () => done(stream.close());
      for (const kind of ["text", "reset"]) {
        stream.addEventListener(kind, ({ data }) => {
          const { step, text } = JSON.parse(data);
          mine.text = kind === "reset" ? "" : (step === mine.step ? mine.text : "") + text;
          mine.step = step;
          draw();
        });
      }
      stream.addEventListener("end", mine.stop);
      stream.onerror = () => {
        if (stream.readyState !== EventSource.CLOSED) return;
        if (mine === current) current = null; // The next refresh tries again.
        done();
      };
    });
  }

  async function inFreeSlot(mine) {
    if (!navigator.locks) return listen(mine);
    for (let slot = 0; slot < SLOTS; slot++) {
      const hold = (lock) => lock && listen(mine).then(() => true);
      if (await navigator.locks.request(`sayso-stream-${slot}`, { ifAvailable: true }, hold)) return;
    }
    if (mine === current) current = null;
  }

  function follow() {
    const run = document.hidden ? undefined : wanted()?.run;
    if (run !== current?.run) {
      current?.stop?.();
      current = run ? { run, step: -1, text: "" } : null;
      if (current) inFreeSlot(current);
    }
    draw();
  }

  document.addEventListener("refreshed", follow);
  document.addEventListener("visibilitychange", follow);
  follow();
})();
