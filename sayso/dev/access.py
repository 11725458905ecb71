"""Credentials for everyone in the config, so that nobody has to make any."""

from sayso.dev import data_folder
from sayso.dev.launch import Site
from sayso.runtime.runtime import Runtime

_LINK_SECONDS = 7 * 24 * 3600


async def grant(site: Site, runtime: Runtime) -> dict[str, str]:
    """Keep a token for each person and service in dev.json. Returns each person's sign-in link."""
    config, ledger = runtime.config, runtime.ledger
    saved = data_folder.saved_tokens(site.folder)
    tokens, links = {}, {}
    for name in (*config.people, *config.services):
        secret = saved.pop(name, "")
        while not (token := await ledger.tokens.find(secret)) or token.name != name:
            secret = await ledger.tokens.create(name)
        tokens[name] = secret
        if name in config.people:
            holder = {"name": name, "token_id": token.id}
            link = await ledger.links.create("sign-in", holder, _LINK_SECONDS)
            links[name] = runtime.settings.link(f"/sign-in/link/{link}")
    for secret in saved.values():
        if departed := await ledger.tokens.find(secret):
            await ledger.tokens.revoke(departed.id)
    admins = (name for name, person in config.people.items() if person.admin)
    data_folder.publish(
        site.folder,
        url=site.url,
        temporal_address=site.temporal.address,
        default=next(admins, next(iter(config.people))),
        tokens=tokens,
    )
    return links
