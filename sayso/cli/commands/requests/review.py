"""`sayso review`: prompt through pending requests as they arrive."""

import asyncio
import time
from functools import partial

from sayso.cli.api_session import Session, through_outages
from sayso.cli.options import AgentFilter, As, DevDir
from sayso.cli.terminal.keyboard import Terminal, require
from sayso.cli.terminal.prompt import Prompt
from sayso.cli.terminal.request_cards import can
from sayso.client import Client
from sayso.core.errors import Forbidden
from sayso.core.people.principals import Principal
from sayso.core.requests.state import Request

_POLL_SECONDS = 20
_PAUSE_SECONDS = 0.5


def command(agent: AgentFilter = None, name: As = None, data_dir: DevDir = None) -> None:
    """Prompt through the requests that wait for you, soonest deadline first, until Ctrl-C.

    Type a key and then Enter: `y` approves, `a` approves and gives a grant, `n` rejects or
    declines, `e` edits the arguments, `r` or a choice's number answers a question, `v` reveals
    what was masked by a guess, and `s` skips the request until it changes. Esc goes back from any
    step. Enter alone decides nothing, and keys that were typed before a request appeared are
    dropped.

    Nothing is cut. Text behind a bar is quoted from an agent, a tool or a person, and a dotted bar
    marks a wrapped line. Without a terminal, or as a background job, the command exits with 1.
    """
    require()

    async def reviewing(client: Client) -> None:
        await client.me()  # Fail at once on a wrong address. Later failures are retried.
        await review(client, agent=agent)

    Session(name, data_dir).run(reviewing)


async def review(client: Client, *, agent: str | None = None) -> None:
    """Prompt on this process's terminal until cancelled, through any outage of the API.

    Raises `ConfigError` if there is no terminal, and `Forbidden` for a service's token.
    """
    terminal, me = Terminal(), await through_outages(client.me)
    if me.role != "person":
        raise Forbidden(f"{me.name} is a {me.role}, and only people decide. Use a person's token.")
    prompted: set[tuple[str, int]] = set()
    idle = False
    while True:
        began = time.monotonic()
        me, request = await through_outages(partial(_next, client, agent, prompted))
        if request:
            prompted.add((request.id, request.revision))
            await Prompt(terminal, client, me, request).run()
        elif not idle:
            terminal.printer.say(f"\nWaiting for requests for {me.name}. Ctrl-C ends this.", "dim")
        else:
            # While other people's requests are pending, the long poll returns at once. So pause
            # first, and for longer if the list was slow to read.
            await asyncio.sleep(min(max(_PAUSE_SECONDS, 4 * (time.monotonic() - began)), 10))
            any_pending = partial(client.list_requests, status="pending", agent=agent, limit=1)
            await through_outages(partial(any_pending, wait=_POLL_SECONDS))
        idle = request is None


async def _next(
    client: Client, agent: str | None, prompted: set[tuple[str, int]]
) -> tuple[Principal, Request | None]:
    me, cursor = await client.me(), None
    while True:
        page = await client.list_requests(status="pending", agent=agent, cursor=cursor)
        for request in page.items:
            if (request.id, request.revision) not in prompted and can(request, me).awaited:
                return me, request
        if not (cursor := page.next_cursor):
            return me, None
