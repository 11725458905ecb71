"""The real `sayso` command on a pseudo-terminal, read as a person would see it."""

import signal
from contextlib import suppress

import pexpect
import pyte

from sayso.dev import published
from tests.support.processes import SAYSO, environment
from tests.support.stack import eventually

BACKSPACE, CTRL_C, ESC = "\x7f", "\x03", "\x1b"


async def publish(stack, folder):
    """Let commands that run in `folder` find the stack, as they would find `sayso dev`."""
    names = [*stack.config["people"], *stack.config["services"]]
    tokens = {name: await stack.token(name) for name in names}
    (folder / ".sayso").mkdir(exist_ok=True)
    found = published.Published(url=stack.url, default="ana", people_file=folder / "people.json")
    published.write(folder / ".sayso", found, published.People(url=stack.url, tokens=tokens))


class Terminal:
    """The screen is tall enough that nothing scrolls off it. `rows` is what the program is told."""

    def __init__(self, *arguments, cwd, columns=80, rows=400, program=SAYSO[0]):
        self._screen = pyte.Screen(columns, 400)
        self._stream = pyte.ByteStream(self._screen)
        self._seen = 0
        self.raw = b""
        env = environment({"TERM": "xterm"})
        self.child = pexpect.spawn(
            program,
            list(arguments),
            cwd=cwd,
            env=env,
            dimensions=(rows, columns),
            # A background job ignores SIGINT, and so do its children. A person's shell does not.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.child.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        print(self.text)  # Pytest shows this only when the test fails.
        self.child.close(force=True)

    def _read(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while data := self.child.read_nonblocking(65536, timeout=0):
                self.raw += data
                self._stream.feed(data)

    @property
    def text(self):
        self._read()
        rows = (self._screen.buffer[y] for y in range(max(self._screen.buffer, default=0) + 1))
        lines = ("".join(row[x].data for x in range(self._screen.columns)) for row in rows)
        return "\n".join(line.rstrip() for line in lines).rstrip()

    async def see(self, words):
        """Wait for `words`, wrapped or not, past the last ones seen. Returns all that came."""

        def found():
            flat = " ".join(self.text.split())
            at = flat.find(words, self._seen)
            return at >= 0 and flat[self._seen : at + len(words)]

        shown = await eventually(found)
        self._seen += len(shown)
        return shown

    async def answer(self, prompt, keys):
        shown = await self.see(prompt)
        self.type(keys + "\r")
        return shown

    async def choose(self, key):
        return await self.answer("Your choice:", key)

    def type(self, keys):
        self.child.send(keys)

    async def status(self):
        await eventually(lambda: self._read() or not self.child.isalive())
        return self.child.exitstatus
