"""A run and an external request with a marker in each kind of content, and ways to find them."""

import re
import subprocess
import uuid
from pathlib import Path

import sqlalchemy as sa

from sayso import Agent, ask_human, tool
from sayso.agents.scripted import call, scripted
from sayso.ledger.db import schema
from tests.support.histories import closed

KINDS = {
    *("input", "context", "argument", "secret", "fact", "preview", "edit", "comment", "grant"),
    *("result", "error", "question", "answer", "reason", "message", "task", "words", "output"),
    *("outside", "report"),
}
RULES = [
    {
        "name": "few",
        "tool": "look",
        "effect": "allow",
        "budget": {"max": 5, "per": "1d", "by": "context.tenant"},
    },
    {"tool": ["pay", "drop"], "effect": "ask"},
]


class Marked:
    """`marked.input` is a text that nothing else holds."""

    def __init__(self):
        self._tag = f"mk-{uuid.uuid4().hex[:8]}-"
        self.paid = []

        @tool(facts=lambda: {"bank": self.fact}, preview=lambda to: f"{self.preview} {to}")
        async def pay(to: str, password: str) -> str:
            self.paid.append(to)
            return self.result

        @tool
        async def look() -> str:
            raise RuntimeError(self.error)

        @tool
        async def drop(what: str) -> str:
            return "Dropped."

        helper = Agent("helper", scripted(self.words), description="Helps.")
        turns = scripted(
            [self.words, call("pay", to=self.argument, password=self.secret)],
            [
                call("look"),
                call("helper", task=self.task),
                call("ask_human", question=self.question),
            ],
            call("drop", what=self.argument),
            self.output,
        )
        self.agent = Agent("clerk", turns, tools=[pay, look, drop, ask_human, helper])

    def __getattr__(self, kind):
        if kind not in KINDS:
            raise AttributeError(kind)
        return self._tag + kind

    async def start(self, stack, **body):
        return await stack.start(
            self.input, agent="clerk", context={"tenant": self.context}, **body
        )

    async def finish(self, stack, run):
        """Take a run from its first request to its end."""
        edit = {"to": self.edit, "password": self.secret}
        grant = {"scope": "agent", "when": f"args.to == '{self.grant}'"}
        paying = await stack.pending(run, tool="pay")
        await stack.post(f"/v1/runs/{run}/messages", text=self.message)
        approval = await stack.approve(
            paying, "ben", arguments=edit, comment=self.comment, grant=grant
        )
        assert approval.is_success, approval.text
        await stack.reply(await stack.pending(run, kind="question"), self.answer)
        await stack.reject(await stack.pending(run, tool="drop"), "cy", reason=self.reason)
        assert (await stack.ended(run))["output"] == self.output
        await closed(stack, run)
        return run

    def body(self, id):
        return {"id": id, "agent": "elsewhere", "tool": "pay", "arguments": {"to": self.outside}}

    async def external(self, stack):
        id = uuid.uuid4().hex
        request = (await stack.post("/v1/requests", "backend", **self.body(id))).json()
        await stack.approve(request, "ben", comment=self.comment)
        assert (await stack.request(request, wait=30))["status"] == "approved"
        assert (await stack.post(f"/v1/requests/{id}/claim", "backend")).is_success
        reported = await stack.post(f"/v1/requests/{id}/outcome", "backend", result=self.report)
        assert reported.is_success, reported.text
        await closed(stack, f"request/{id}")
        return id

    def found_in(self, data):
        text = data if isinstance(data, bytes) else str(data).encode()
        found = re.findall(rf"{self._tag}({'|'.join(KINDS)})".encode(), text)
        return {kind.decode() for kind in found}

    def in_tables(self, ledger):
        """The markers in each column that has any, as the database itself stores it."""
        found = {}
        with ledger.db.reading() as tx:
            for name, table in schema.metadata.tables.items():
                rows = tx.execute(sa.text(f"SELECT * FROM {name}")).mappings().all()
                for column in table.c.keys():  # noqa: SIM118
                    if kinds := self.found_in([row[column] for row in rows]):
                        found[f"{name}.{column}"] = kinds
        return found

    def in_files(self, folder, pattern):
        # Another process reads them, since closing a SQLite file here would drop this one's locks.
        files = [str(file) for file in Path(folder).glob(pattern)]
        assert files
        grep = subprocess.run(["grep", "-aoh", f"{self._tag}[a-z]*", *files], capture_output=True)
        assert grep.returncode in (0, 1), grep.stderr
        return self.found_in(grep.stdout)


def settings_of(stack, monkeypatch):
    """Give commands in this process the stack's own settings."""
    monkeypatch.setenv("SAYSO_DATABASE_URL", stack.settings.ledger_url)
    monkeypatch.setenv("SAYSO_TASK_QUEUE", stack.settings.task_queue)
    monkeypatch.setenv("TEMPORAL_ADDRESS", stack.runtime.temporal.address)
    for name in ("encryption_keys", "signing_key"):
        secret = getattr(stack.settings, name)
        monkeypatch.setenv(f"SAYSO_{name.upper()}", secret.get_secret_value() if secret else "")
