"""Turning proposed arguments into a subject that is validated, assessed and previewed."""

import asyncio
from typing import Any

from sayso.agents.tools.base import BaseTool, ToolContext
from sayso.agents.tools.results import previewed
from sayso.agents.user_code import invoke, is_being_cancelled, time_limit
from sayso.core.arguments.canonical import omitted, outermost
from sayso.core.arguments.rebuilding import Reading
from sayso.core.base import JsonObject
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call
from sayso.core.errors import Invalid, TooLarge
from sayso.core.json.converting import Converter
from sayso.core.limits import MAX_FACTS_BYTES, check_json
from sayso.core.masking.secret_schemas import declared_keys
from sayso.core.wording.text import describe, union
from sayso.runtime.runtime import Runtime

_PREVIEW_SECONDS = 30
_LOOKUP_SECONDS = 30


async def assess(
    runtime: Runtime,
    about: Subject,
    tool: BaseTool,
    reading: Reading,
    ctx: ToolContext,
    context: JsonObject,
) -> Subject:
    """Add facts, policy's verdict and any preview to validated arguments. Raises `TooLarge`.

    `context` is the run's original context. The copy in `ctx` may have been changed by user code.
    """
    call = Call(
        agent=about.shown.agent,
        server=tool.server,
        tool=tool.name,
        arguments=reading.canonical,
        started_by=ctx.started_by,
        read_only=tool.read_only,
        requires_approval=tool.requires_approval,
        context=context,
        above=about.shown.above,
        end_user=ctx.end_user,
        files=about.shown.files,
    )
    call, facts_error = await with_facts(call, reading.sent, tool, ctx)
    verdict = runtime.assess(call)
    public = union(sorted(tool.public), runtime.config.public_names(tool.name))
    # An edit may meet a tool that has stopped declaring a secret. What was masked stays masked.
    about = about.but(secret_keys=union(about.secret_keys, sorted(tool.secret)), public_keys=public)
    # A function's schema is kept only if it declares a secret that `secret_keys` does not name.
    keeps_schema = tool.server or declared_keys(tool.schema) - tool.secret
    about = about.but(parameters=tool.schema if keeps_schema else about.parameters)
    left_out = outermost(omitted(reading.value, reading.sent))
    subject = about.with_call(call, verdict, reading.sent, left_out).with_facts(facts_error)
    return await for_reviewers(subject, tool, ctx)


async def for_reviewers(subject: Subject, tool: BaseTool, ctx: ToolContext) -> Subject:
    """Add a preview if the verdict is to ask, and otherwise remove any preview."""
    if subject.verdict and subject.verdict.effect == "ask" and tool.has_preview:
        return await with_preview(subject, tool, ctx)
    return subject.without_preview()


async def with_facts(
    call: Call, sent: JsonObject, tool: BaseTool, ctx: ToolContext
) -> tuple[Call, str | None]:
    """Look up a call's facts. Return the call with its facts, and any error's text."""
    if not tool.has_facts:
        return call.but(facts={}, facts_failed=False), None
    try:
        async with time_limit(_LOOKUP_SECONDS, tool.owner) as limit:
            bound = await tool.checked_bind(call.arguments, sent)
            facts = await invoke(tool.owner, _as_facts, await bound.facts(ctx))
    except (Exception, asyncio.CancelledError) as error:
        if is_being_cancelled():
            raise
        cause = str(error) if isinstance(error, Invalid | TooLarge) else describe(error)
        late = f"It gave no answer in {_LOOKUP_SECONDS:g} s."
        return call.but(facts={}, facts_failed=True), late if limit.expired() else cause
    return call.but(facts=facts, facts_failed=False), None


def _as_facts(found: Any) -> JsonObject:
    # A decimal that became text could not be compared with a number in a condition.
    converter = Converter(4 * MAX_FACTS_BYTES, keeps_numbers=True)
    facts = converter.convert(found)
    if converter.is_cut:
        raise TooLarge(f"The facts are over the limit of {MAX_FACTS_BYTES // 1024} KiB.")
    if converter.notices:
        raise Invalid(f"Not all of the facts are JSON. {converter.notices[0]}")
    if not isinstance(facts, dict):
        raise Invalid(f"It must return a dict, and returned {type(found).__name__}.")
    check_json(facts, "The facts", MAX_FACTS_BYTES)
    return facts


async def with_preview(subject: Subject, tool: BaseTool, ctx: ToolContext) -> Subject:
    """Run the tool's preview. If that fails, the reviewer sees the error and can still decide."""
    assert subject.call
    try:
        async with time_limit(_PREVIEW_SECONDS, tool.owner):
            bound = await tool.checked_bind(subject.call.arguments, subject.sent)
            preview = await bound.preview(ctx)
            result: Subject = await invoke(tool.owner, previewed, subject, preview)
    except Exception as error:
        return subject.with_preview(f"The preview failed: {describe(error)}")
    return result
