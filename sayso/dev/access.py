"""Credentials for everyone in the config, so that nobody has to make any."""

from collections.abc import Container

from sayso.core.ids import digest
from sayso.dev import published
from sayso.dev.launch import Site
from sayso.runtime.runtime import Runtime

_LINK_SECONDS = 7 * 24 * 3600


async def grant(site: Site, runtime: Runtime, known: Container[str] = ()) -> dict[str, str]:
    """Keep a token for each person and service in dev.json.

    Returns a sign-in link for each person who is not `known` already.
    """
    config, ledger = runtime.config, runtime.ledger
    last, path = published.read(site.folder), config.path and config.path.resolve()
    others = {**last.set_aside, **last.tokens}
    tokens, links = {}, {}
    for name in (*config.people, *config.services):
        secret = others.pop(name, "")
        if name in known:  # A reload must not undo a revocation.
            tokens[name] = secret
            continue
        while not (token := await ledger.tokens.find(secret)) or token.name != name:
            secret = await ledger.tokens.create(name)
        tokens[name] = secret
        if name in config.people:
            holder = {"name": name, "token_id": token.id}
            link = await ledger.links.create("sign-in", holder, _LINK_SECONDS)
            links[name] = runtime.settings.link(f"/sign-in/link/{link}")
    # Someone who is gone from the same config has left. Another config's people have not.
    for name in last.tokens.keys() - tokens.keys() if last.config == path else ():
        if departed := await ledger.tokens.find(others.pop(name)):
            await ledger.tokens.revoke(departed.id)
    admins = (name for name, person in config.people.items() if person.admin)
    now = published.Published(
        url=site.url,
        temporal_address=site.temporal.address,
        default=next(admins, next(iter(config.people))),
        tokens=tokens,
        set_aside=others,
        public_url=runtime.settings.public_url,
        config=path,
        ledger=digest(runtime.settings.ledger_url),
    )
    published.write(site.folder, now)
    return links
