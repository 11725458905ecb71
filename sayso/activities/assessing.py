"""From the arguments that someone proposed to a subject: validated, assessed and previewed."""

import asyncio
from collections.abc import Sequence
from typing import Any

from sayso.agents.tools import Tool, ToolContext
from sayso.core.base import JsonObject
from sayso.core.calls import Subject
from sayso.core.ids import digest
from sayso.core.limits import MAX_OBSERVATION_CHARS
from sayso.core.masking import scrub
from sayso.core.messages import Asking
from sayso.core.requests import Kind
from sayso.core.text import describe, well_formed
from sayso.core.verdicts import Call, Terms
from sayso.runtime.fleet import Fleet

_PREVIEW_SECONDS = 30


async def assess(
    fleet: Fleet, about: Subject, tool: Tool[..., Any], raw: JsonObject, ctx: ToolContext
) -> Subject:
    """Raises Invalid or TooLarge for arguments that the tool does not take."""
    call = Call(
        agent=about.shown.agent,
        tool=tool.name,
        arguments=tool.validate(raw),
        started_by=ctx.started_by,
        read_only=tool.read_only,
        requires_approval=tool.requires_approval,
    )
    verdict = fleet.assess(call)
    subject = about.but(secret_keys=tuple(sorted(tool.secret))).with_call(call, verdict, raw)
    if verdict.effect == "ask" and tool.has_preview:
        return await previewed(subject, tool, ctx)
    return subject.but(shown=subject.shown.but(preview=None), preview_digest=None)


async def previewed(subject: Subject, tool: Tool[..., Any], ctx: ToolContext) -> Subject:
    """A preview that fails says so to the reviewer, who can still decide."""
    assert subject.call
    try:
        async with asyncio.timeout(_PREVIEW_SECONDS):
            bound = tool.bind(subject.call.arguments, subject.raw or subject.call.arguments)
            text = await bound.preview(ctx)
    except Exception as error:
        text = f"The preview failed: {describe(error)}"
    shown = scrub(well_formed(text), subject.secrets)
    if len(shown) > MAX_OBSERVATION_CHARS:
        shown = (
            f"{shown[:MAX_OBSERVATION_CHARS]}\n[Cut off: the preview has {len(text):,} characters.]"
        )
    return subject.but(shown=subject.shown.but(preview=shown), preview_digest=digest(text))


def asking(subject: Subject, *terms: Terms, choices: Sequence[str] | None = None) -> Asking:
    shown = tuple(scrub(choice, subject.secrets) for choice in choices or ()) or None
    kind: Kind = "approval" if subject.shown.question is None else "question"
    return Asking(
        kind=kind, subject=subject.ref, summary=subject.summary, terms=terms, choices=shown
    )
