"""`Subject`: the call or question that a request is about, with real and masked values."""

from collections.abc import Iterable
from typing import Any

from sayso.core.arguments.canonical import dotted
from sayso.core.arguments.new_defaults import additions, new_defaults, without
from sayso.core.base import JsonObject, KeepsDigits, Record
from sayso.core.calls.verdicts import Call, Charge, Verdict
from sayso.core.errors import Invalid, TooLarge
from sayso.core.ids import call_digest, digest, keyed, same_json
from sayso.core.json.exact import write_json
from sayso.core.limits import MAX_OBSERVATION_CHARS, MAX_SECRETS
from sayso.core.masking.masks import Masked, mask, mask_value, scrub
from sayso.core.masking.quoted_keys import mask_by_key
from sayso.core.masking.secret_schemas import password_keys
from sayso.core.requests.state import MaskedSubject
from sayso.core.wording.text import call_summary, shorten, summary_line, union, well_formed

UNKNOWN_TOOL = "(unknown tool)"


class Subject(KeepsDigits, Record):
    """A call or a question in full. It holds real secrets, so it never leaves the ledger whole.

    The ledger stores a subject under its digest, `ref`. A workflow's history holds only `ref`.
    """

    shown: MaskedSubject
    """The masked copy, which is all that people see."""
    call: Call | None = None
    raw: JsonObject | None = None
    """The arguments as they were sent, where those differ from the canonical ones."""
    secrets: tuple[str, ...] = ()
    """The secret values found so far, which are masked in any later text."""
    secret_keys: tuple[str, ...] = ()
    public_keys: tuple[str, ...] = ()
    key: str = ""
    """The ledger's digest key, which is here so that it is hashed into `ref`.

    Otherwise anyone who read `ref` in a history could test guesses at a short secret against it.
    """
    verdict: Verdict | None = None
    preview_digest: str | None = None
    """The digest of the whole, unmasked preview."""
    parameters: JsonObject | None = None
    """The JSON Schema of an external or MCP tool, or of a function if it declares a secret."""
    form_class: str | None = None
    """The name of the class that a tool gave as its form."""
    session: str | None = None
    """The key of an external caller's session."""

    @property
    def ref(self) -> str:
        return digest(self.model_dump(mode="json"))

    @property
    def digest(self) -> str:
        """The hash of the unmasked call. It must stay in the ledger: see `public_digest`."""
        call = self.call
        if call is None:
            return digest([self.shown.tool, self.shown.question])
        return call_digest(call.agent, call.server, call.tool, call.arguments)

    @property
    def hides_arguments(self) -> bool:
        return self.call is not None and self.call.arguments != self.shown.arguments

    @property
    def public_digest(self) -> str:
        """The digest for ids and histories. It is keyed, so it cannot be used to guess a secret."""
        return keyed(self.key, self.digest)

    @property
    def audit_digest(self) -> str:
        """The call's digest for an audit export.

        If any argument is masked, the digest is keyed, so that it cannot be used to guess the
        secret.
        """
        return self.public_digest if self.hides_arguments else self.digest

    @property
    def made_up_tool(self) -> str | None:
        """The name that the model gave, if it called a tool that does not exist."""
        return (self.raw or {}).get("tool") if self.shown.tool == UNKNOWN_TOOL else None

    @property
    def charges(self) -> tuple[Charge, ...]:
        return self.verdict.charges if self.verdict else ()

    def charged(self, verdict: Verdict) -> "Subject | None":
        """Return a copy with a newer `verdict`, to charge the call to the current budgets.

        Return None if neither verdict has a charge, or if policy did not allow the call at first. A
        call that people were asked about takes nothing from a budget.
        """
        was_allowed = self.verdict is not None and self.verdict.effect == "allow"
        return (
            self.but(verdict=verdict) if was_allowed and (self.charges or verdict.charges) else None
        )

    @property
    def sent(self) -> JsonObject:
        """The call's arguments before validation."""
        assert self.call
        return self.call.arguments if self.raw is None else self.raw

    def is_same_call(self, other: "Subject") -> bool:
        """Tell whether a tool would get the same arguments from both, with the same fields set."""
        return (self.digest, set(self.shown.omitted)) == (other.digest, set(other.shown.omitted))

    def _beside(self, other: "Subject") -> tuple[Any, set[str]]:
        """Return the arguments and the unset paths, without the defaults that `other` lacks."""
        assert self.call and other.call
        own = new_defaults(other.call.arguments, self.call.arguments, self.shown.omitted)
        return without(self.call.arguments, own), set(self.shown.omitted) - set(map(dotted, own))

    def has_arguments_of(self, other: "Subject") -> bool:
        """Tell whether two calls differ at most by parameters that a deploy added or removed."""
        return same_json(self._beside(other)[0], other._beside(self)[0])

    def is_edit_of(self, proposed: "Subject") -> bool:
        """Tell whether a reviewer changed the call. A deploy's changes do not count."""
        if not (self.call and proposed.call):
            return not self.is_same_call(proposed)
        arguments, unset = self._beside(proposed)
        was = digest(proposed.call.arguments), set(proposed.shown.omitted)
        return (digest(arguments), unset) != was

    def update_since(self, before: "Subject") -> Masked | None:
        """Say how a deploy has changed the call's tool since `before`, if it has."""
        old, new = before.shown, self.shown
        added = new_defaults(old.arguments, new.arguments, new.omitted)
        if self.is_edit_of(before):  # An edit can bring in defaults too, and is reported in full.
            added = set()
        found = additions(old.arguments, new.arguments)
        defaults = write_json({dotted(at): v for at, v in found if at in added}, ensure_ascii=False)
        changes = [f"is now named {new.tool}"] * (new.tool != old.tool)
        changes += [f"has new parameters, left at their defaults: {defaults}"] * bool(added)
        text = f"{old.tool} changed while this call waited. It {', and '.join(changes)}"
        return Masked(shorten(text, MAX_OBSERVATION_CHARS)) if changes else None

    def scrub(self, text: str) -> Masked:
        """Mask free text, such as a result or an error, including any of this call's secrets."""
        by_key = mask_by_key(text, self.secret_keys, self.public_keys)
        return scrub(by_key, self.secrets, self.public_keys)

    @property
    def summary(self) -> Masked:
        masked = self.shown
        if masked.question is not None:
            return summary_line(masked.question)
        if masked.arguments is None:
            return Masked(masked.tool or "")
        return call_summary(masked.tool or "", masked.arguments)

    def with_call(
        self,
        call: Call,
        verdict: Verdict,
        raw: JsonObject | None = None,
        omitted: tuple[str, ...] = (),
    ) -> "Subject":
        """Copy the subject with another call. This is the one place that masks arguments."""
        keys = {*self.secret_keys, *password_keys(call.arguments, self.parameters)}
        masked, secrets = mask(call.arguments, keys, self.public_keys)
        if len(set(secrets)) > MAX_SECRETS:  # Every later text is searched for each secret.
            raise TooLarge(f"The arguments hold more secrets than the limit of {MAX_SECRETS:,}.")
        return self.but(
            shown=self.shown.but(
                server=call.server, tool=call.tool, arguments=masked, omitted=omitted
            ),
            call=call,
            raw=None if write_json(raw) == write_json(call.arguments) else raw,
            verdict=verdict,
        ).with_secrets(secrets)

    def with_facts(self, error: str | None) -> "Subject":
        """Add the call's facts to the masked copy, with the `error` if their lookup failed."""
        assert self.call
        masked, secrets = mask(self.call.facts, self.secret_keys, self.public_keys)
        subject = self.with_secrets(secrets[:MAX_SECRETS])
        facts = mask_value(masked, subject.secrets, self.public_keys)[0] or None
        why = shorten(subject.scrub(error), 1000) if error else None
        return subject.but(shown=subject.shown.but(facts=facts, facts_error=why))

    def with_preview(self, text: str) -> "Subject":
        # Mask more than is kept, and cut afterwards. A secret split by the cut would not be masked.
        start = text[: 2 * MAX_OBSERVATION_CHARS]
        masked = self.scrub(well_formed(start))
        if len(masked) > MAX_OBSERVATION_CHARS or len(text) > len(start):
            notice = f"[Cut off: the preview has {len(text):,} characters.]"
            masked = scrub(f"{masked[:MAX_OBSERVATION_CHARS]}\n{notice}", (), self.public_keys)
        return self.but(shown=self.shown.but(preview=masked), preview_digest=digest(text))

    def without_preview(self) -> "Subject":
        return self.but(shown=self.shown.but(preview=None), preview_digest=None)

    def with_secrets(self, secrets: Iterable[str]) -> "Subject":
        """Add secrets to mask in the question, the preview and the result."""
        known = union(self.secrets, secrets)
        if known == self.secrets:
            return self
        texts = self.shown.question, self.shown.preview
        question, preview = (text and scrub(text, known, self.public_keys) for text in texts)
        return self.but(shown=self.shown.but(question=question, preview=preview), secrets=known)

    def check_choices(self, choices: Iterable[str] | None) -> None:
        """Refuse a choice that would be masked, since the answer would then contain the mask."""
        for place, choice in enumerate(choices or (), 1):
            if self.scrub(choice) != choice:
                raise Invalid(f"Choice {place} holds a secret. Give people a label for it instead.")

    def with_made_up_tool(self, name: str) -> "Subject":
        """Record that the model called a tool that does not exist.

        The made-up name goes in `raw`, because a tool's name is neither encrypted nor erased.
        """
        return self.but(shown=self.shown.but(tool=UNKNOWN_TOOL), raw={"tool": self.scrub(name)})

    def with_question(self, question: str, form: JsonObject | None = None) -> "Subject":
        return self.but(shown=self.shown.but(question=self.scrub(question), form=form))
