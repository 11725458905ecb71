"""`sayso approve`, `reject`, `reply` and `reassign`."""

import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Literal

import typer

from sayso.cli.api_session import Session, Status
from sayso.cli.options import As, DevDir, Json
from sayso.cli.terminal import arguments
from sayso.cli.terminal.printing import Printer, print_json
from sayso.cli.terminal.reports import report
from sayso.client import Client, Decided
from sayso.core.base import JsonObject
from sayso.core.errors import Conflict, Invalid, NotFound, Unavailable
from sayso.core.json.strict import parse_json
from sayso.core.wording import statements

RequestId = Annotated[str, typer.Argument(metavar="ID", help="The request's id.")]
Note = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="A private note, which only approvers and admins can read."),
]
Revision = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="The revision that you read. The decision is refused if there is a newer one.",
    ),
]


def approve(
    id: RequestId,
    comment: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A comment to keep with your approval.")
    ] = None,
    note: Note = None,
    edit: Annotated[
        str | None,
        typer.Option(
            "--arguments",
            metavar="JSON",
            help="Approve with these arguments, which replace all of the call's. To keep a masked "
            "value, leave it as `********`.",
        ),
    ] = None,
    revision: Revision = None,
    grant: Annotated[
        Literal["run", "agent"] | None,
        typer.Option(
            help="Also allow later calls to this tool: in this run, or in any run of this agent."
        ),
    ] = None,
    lasts: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="TIME",
            help="How long the grant lasts, as in 2h. Default: the whole run, or 24h with "
            "`--grant agent` or for an external request's session.",
        ),
    ] = None,
    uses: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="How many later calls the grant covers. Default: no limit."
        ),
    ] = None,
    when: Annotated[
        str | None,
        typer.Option(
            metavar="CEL", help="A condition that a later call must meet for the grant to cover it."
        ),
    ] = None,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Approve a request.

    If the request has been edited or has opened again, --revision must name its present revision.
    `sayso show ID` prints what changed, and the command to use.

    Once the approval is final, the command waits up to 1.5 s to say what became of the call. It
    exits with 0 even if the call failed, or if more votes are needed, and with 3 if an edit is
    queued.
    """
    bounds = {"for": lasts, "uses": uses, "when": when}
    if not grant and (loose := [key for key, value in bounds.items() if value is not None]):
        raise Invalid(f"--{loose[0]} bounds a grant. Add --grant run or --grant agent.")
    terms = {"scope": grant, **bounds} if grant else None
    new = None if edit is None else arguments.parse(edit)
    body = {"comment": comment, "arguments": new, "grant": terms, "revision": revision}
    _decide(Session(name, data_dir), id, Client.approve, body | {"note": note}, as_json)


def reject(
    id: RequestId,
    reason: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The reason. The agent may repeat it to a customer."),
    ] = None,
    note: Note = None,
    stop_run: Annotated[bool, typer.Option("--stop-run", help="End the run as well.")] = False,
    revision: Revision = None,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Reject a request, or decline a question."""
    body = {"reason": reason, "stop_run": stop_run, "revision": revision}
    _decide(Session(name, data_dir), id, Client.reject, body | {"note": note}, as_json)


def reply(
    id: RequestId,
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT", help="The answer, or one of the choices.")
    ] = None,
    value: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="A form's fields as an object, or a list of choices."),
    ] = None,
    note: Note = None,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Answer a question. To fill in a form field by field, use `sayso review`."""
    if (text is None) == (value is None):
        raise typer.BadParameter("give either TEXT or --value.")
    body = {"answer": text, "value": None if value is None else parse_json(value, "--value")}
    _decide(Session(name, data_dir), id, Client.reply, body | {"note": note}, as_json)


def reassign(
    id: RequestId,
    to: Annotated[str, typer.Option(metavar="PERSON", help="Who gets the seat.")],
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A reason to keep with the request.")
    ] = None,
    holder: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="PERSON", help="For an admin: the person whose seat is handed on."
        ),
    ] = None,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Hand your seat on a request to someone else. An admin may hand on anyone's."""
    body = {"to": to, "reason": reason, "from_": holder}
    _decide(Session(name, data_dir), id, Client.reassign, body, as_json)


def _decide(
    session: Session,
    id: str,
    send: Callable[..., Awaitable[Decided]],
    body: JsonObject,
    as_json: bool,
) -> None:
    """Send a decision with `send`, a method of `Client`, and report what came of it."""
    decision_id = f"dec_{uuid.uuid4().hex}"

    async def sending(client: Client) -> bool:
        giver = (await client.me()).name if body.get("grant") else None
        try:
            decided = await send(client, id, decision_id=decision_id, **body)
        except NotFound as error:
            if not await _is_a_run(client, id):
                raise
            listing = session.command("requests --run", id)
            hint = f"That looks like a run's id. For its requests: {listing}"
            raise NotFound(f"{error} {hint}") from None
        if as_json:
            print_json({**decided.request.model_dump(mode="json"), "confirmed": decided.confirmed})
        else:
            await report(Printer(), client, decided, decision_id, giver)
        return decided.confirmed

    try:
        confirmed = session.run(sending)
    except Conflict as error:
        if error.code != "stale":
            raise
        # The error leaves out the new revision's number, so that the user looks at what changed.
        raise Conflict(f"{error}\n  {session.command('show', id)}") from None
    except Unavailable as error:
        raise Unavailable(str(statements.of_refusal(error))) from None
    raise typer.Exit(Status.DONE if confirmed else Status.QUEUED)


async def _is_a_run(client: Client, id: str) -> bool:
    with suppress(NotFound):
        return id.startswith("run_") or bool(await client.get_run(id))
    return False
