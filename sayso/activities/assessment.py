"""Turning proposed arguments into a subject that is validated, assessed and previewed."""

import asyncio
from collections.abc import Sequence

from sayso.agents.tools import AnyTool, ToolContext
from sayso.core.base import JsonObject
from sayso.core.ids import digest
from sayso.core.limits import MAX_OBSERVATION_CHARS
from sayso.core.masking import scrub
from sayso.core.messages import RequestSpec
from sayso.core.requests import Kind
from sayso.core.subjects import Subject
from sayso.core.text import describe, well_formed
from sayso.core.verdicts import Call, Terms
from sayso.runtime.processes import LiveProcesses

_PREVIEW_SECONDS = 30


async def assess(
    processes: LiveProcesses,
    about: Subject,
    tool: AnyTool,
    raw: JsonObject,
    ctx: ToolContext,
) -> Subject:
    """Validate arguments, and add policy's verdict and any preview. Raises Invalid or TooLarge."""
    call = Call(
        agent=about.shown.agent,
        tool=tool.name,
        arguments=tool.validate(raw),
        started_by=ctx.started_by,
        read_only=tool.read_only,
        requires_approval=tool.requires_approval,
    )
    verdict = processes.assess(call)
    subject = about.but(secret_keys=tuple(sorted(tool.secret))).with_call(call, verdict, raw)
    if verdict.effect == "ask" and tool.has_preview:
        return await with_preview(subject, tool, ctx)
    return subject.but(shown=subject.shown.but(preview=None), preview_digest=None)


async def with_preview(subject: Subject, tool: AnyTool, ctx: ToolContext) -> Subject:
    """Run the tool's preview. One that fails says so to the reviewer, who can still decide."""
    assert subject.call
    try:
        async with asyncio.timeout(_PREVIEW_SECONDS):
            bound = tool.bind(subject.call.arguments, subject.raw or subject.call.arguments)
            text = await bound.preview(ctx)
    except Exception as error:
        text = f"The preview failed: {describe(error)}"
    shown = scrub(well_formed(text), subject.secrets)
    if len(shown) > MAX_OBSERVATION_CHARS:
        notice = f"[Cut off: the preview has {len(text):,} characters.]"
        shown = scrub(f"{shown[:MAX_OBSERVATION_CHARS]}\n{notice}", ())
    return subject.but(shown=subject.shown.but(preview=shown), preview_digest=digest(text))


def request_spec(
    subject: Subject, *terms: Terms, choices: Sequence[str] | None = None
) -> RequestSpec:
    shown = tuple(scrub(choice, subject.secrets) for choice in choices or ()) or None
    kind: Kind = "approval" if subject.shown.question is None else "question"
    return RequestSpec(
        kind=kind, subject=subject.ref, summary=subject.summary, terms=terms, choices=shown
    )
