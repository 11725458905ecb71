"""Whether this version of an agent can run a stored call. A deploy may have changed its tool.

Workers ask this before a claim, and of every waiting call as they start. So does `sayso preflight`.
"""

from dataclasses import dataclass
from typing import Any

from sayso.activities.call_tools import tool_of
from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.serving import ServedAgent
from sayso.agents.tools import form_classes
from sayso.agents.tools.base import BaseTool, Bound
from sayso.core.arguments import forms
from sayso.core.arguments.canonical import omitted, outermost
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Verdict
from sayso.core.errors import Invalid, TooLarge
from sayso.core.masking.masks import Masked
from sayso.core.masking.secret_schemas import declared_keys
from sayso.core.requests.state import RequestState
from sayso.core.wording.text import shorten, union
from sayso.ledger import Ledger
from sayso.ledger.calls.open_calls import CallState


@dataclass(frozen=True)
class Fit:
    """A call as this version of its tool takes it."""

    bound: Bound
    subject: Subject
    """The stored subject itself, unless the tool has a new name, new defaults or new secrets."""
    answers: list[Any]


@dataclass(frozen=True)
class Misfit:
    """This version of the agent cannot run the call with the values that were approved."""

    cause: Masked
    remedy: str
    is_certain: bool = True
    """False if the agent finds its tools as it runs, and so may find this one after all."""


def agent_is_gone(subject: Subject) -> Misfit:
    agent = subject.shown.agent
    return Misfit(subject.scrub(f"No worker serves the agent {agent!r}."), "Keep the agent.")


async def fit(
    ledger: Ledger, agent: ServedAgent, stored: CallState, subject: Subject, *, now: bool = False
) -> Fit | Misfit:
    """Try a call on an agent's tools. `now` is as for `tool_of`. Raises `ServerDown`."""
    call = subject.call
    assert call

    def misfit(cause: str, remedy: str) -> Misfit:
        return Misfit(shorten(subject.scrub(f"{cause.rstrip('.')}."), 600), remedy)

    if (tool := await tool_of(ledger, agent, stored, call, now=now)) is None:
        return _without_tool(agent, subject)
    try:
        bound, subject = await _bound(tool, subject)
    except (Invalid, TooLarge) as error:
        # A validator's message may quote a value that the tool has only now declared secret.
        subject = _with_secrets_of(tool, subject).with_call(call, _verdict(subject), subject.sent)
        cause = f"The tool {tool.name} no longer takes these arguments as they are. {error}"
        return misfit(cause, "Give each new parameter a default, and keep the others as they were.")
    try:
        answers = [await _answer(ledger, question, tool) for question in stored.answered]
    except Invalid as error:
        cause = f"The form of {tool.name} has changed since it was filled in. {error}"
        return misfit(cause, "Give each new field a default, and keep the others as they were.")
    return Fit(bound, subject, answers)


def _without_tool(agent: ServedAgent, subject: Subject) -> Misfit:
    name, server = subject.shown.tool, subject.shown.server
    if server:
        cause = f"The agent {agent.info.name} no longer has {name} on the MCP server {server}."
        return Misfit(subject.scrub(cause), "Keep the server and its tool.")
    if agent.info.tool(name):
        cause = f"The agent {agent.info.name} no longer comes to this call when it is restored."
        remedy = "Give each new parameter a default, and keep the steps that lead to the call."
        return Misfit(subject.scrub(cause), remedy)
    cause = f"The agent {agent.info.name} has no tool {name}."
    remedy = f'Keep the tool or, if it was renamed, give it @tool(aliases=["{name}"]).'
    if isinstance(agent.agent, AdoptedAgent):
        remedy = "Keep the tool, under this name."
    return Misfit(subject.scrub(cause), remedy, not agent.info.has_unlisted_tools)


async def _bound(tool: BaseTool, subject: Subject) -> tuple[Bound, Subject]:
    call = subject.call
    assert call
    arguments, sent, left_out = call.arguments, subject.sent, subject.shown.omitted
    try:
        bound = await tool.checked_bind(arguments, sent)
    except Invalid:
        reading = await tool.checking(tool.reread, arguments, sent)
        arguments, left_out = reading.canonical, outermost(omitted(reading.value, sent))
        bound = await tool.checked_bind(arguments, sent)
    is_same = arguments is call.arguments and tool.name == call.tool
    if is_same and tool.secret.issubset(subject.secret_keys):
        return bound, subject
    call = call.but(tool=tool.name, arguments=arguments)
    updated = _with_secrets_of(tool, subject).with_call(call, _verdict(subject), sent, left_out)
    return bound, updated.with_facts(subject.shown.facts_error)


def _verdict(subject: Subject) -> Verdict:
    assert subject.verdict
    return subject.verdict


def _with_secrets_of(tool: BaseTool, subject: Subject) -> Subject:
    """Add the secrets that the tool declares now. Whatever was masked before stays masked."""
    schema = tool.schema if declared_keys(tool.schema) - tool.secret else subject.parameters
    keys = union(subject.secret_keys, sorted(tool.secret))
    return subject.but(secret_keys=keys, parameters=schema)


async def _answer(ledger: Ledger, question: RequestState, tool: BaseTool) -> Any:
    """Return an answer as the tool asked for it. Raises `Invalid` if its form has changed."""
    assert question.answer
    name = question.has_form and (await ledger.values.subject(question.subject)).form_class
    if not name:
        return question.parsed_answer
    if (form := form_classes.find(name, tool)) is None:
        raise Invalid(f"There is no {name}.")
    return await tool.checking(forms.filled_in, form, question.answer)
