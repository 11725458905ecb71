"""The subject of a call or request: what it is about, both real and masked."""

from collections.abc import Iterable

from sayso.core.base import JsonObject, Record
from sayso.core.errors import TooLarge
from sayso.core.ids import call_digest, digest, same_json
from sayso.core.limits import MAX_SECRETS
from sayso.core.masking import Masked, mask, scrub
from sayso.core.requests import Shown
from sayso.core.text import call_summary, summary_line, union
from sayso.core.verdicts import Call, Verdict


class Subject(Record):
    """A call or a question in full. It holds real secrets, so it never leaves the ledger whole.

    It is stored under its digest, `ref`, and a workflow history holds only that reference.
    """

    shown: Shown
    call: Call | None = None
    raw: JsonObject | None = None
    """The arguments before validation, where they differ."""
    secrets: tuple[str, ...] = ()
    secret_keys: tuple[str, ...] = ()
    verdict: Verdict | None = None
    preview_digest: str | None = None
    """Of the whole, unmasked preview."""
    parameters: JsonObject | None = None
    """The JSON Schema that an external caller gave, for checking edits."""

    @property
    def ref(self) -> str:
        return digest(self.model_dump(mode="json"))

    @property
    def digest(self) -> str:
        call = self.call
        if call is None:
            return digest([self.shown.tool, self.shown.question])
        return call_digest(call.agent, call.server, call.tool, call.arguments)

    @property
    def summary(self) -> Masked:
        shown = self.shown
        if shown.question is not None:
            return summary_line(shown.question)
        if shown.arguments is None:
            return Masked(shown.tool or "")
        return call_summary(shown.tool or "", shown.arguments)

    def with_call(self, call: Call, verdict: Verdict, raw: JsonObject | None = None) -> "Subject":
        """Copy the subject with another call. This is the one place that masks arguments."""
        masked, secrets = mask(call.arguments, self.secret_keys)
        if len(set(secrets)) > MAX_SECRETS:  # Each is looked for in every later text.
            raise TooLarge(f"The arguments hold more secrets than the limit of {MAX_SECRETS:,}.")
        return self.but(
            shown=self.shown.but(server=call.server, tool=call.tool, arguments=masked),
            call=call,
            raw=None if same_json(raw, call.arguments) else raw,
            verdict=verdict,
        ).with_secrets(secrets)

    def with_secrets(self, secrets: Iterable[str]) -> "Subject":
        """Add secrets to keep out of its question, its preview and its result."""
        known = union(self.secrets, secrets)
        if known == self.secrets:
            return self
        texts = self.shown.question, self.shown.preview
        question, preview = (text and scrub(text, known) for text in texts)
        return self.but(shown=self.shown.but(question=question, preview=preview), secrets=known)

    def with_question(self, question: str) -> "Subject":
        return self.but(shown=self.shown.but(question=scrub(question, self.secrets)))
