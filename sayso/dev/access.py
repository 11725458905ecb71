"""Creating the tokens and sign-in links of `sayso dev`, for everyone in the config."""

from sayso.core.ids import digest
from sayso.dev import project, published
from sayso.dev.launch import Site
from sayso.runtime.runtime import Runtime

_LINK_SECONDS = 7 * 24 * 3600


async def _revoke_exposed(last: published.Published, runtime: Runtime) -> None:
    """Revoke each token in dev.json that is not a service's, since an agent may have read it."""
    tokens = runtime.ledger.tokens
    for secret in (*last.tokens.values(), *last.set_aside.values()):
        if (token := await tokens.find(secret)) and token.name not in runtime.roster.services:
            await tokens.revoke(token.id)


async def grant(site: Site, runtime: Runtime, *, reloaded: bool = False) -> dict[str, str]:
    """Make sure that each service and each person in the config has a token.

    Services' tokens are saved in dev.json, and people's in a file outside the project.

    Returns a sign-in link for each person, or after a reload for each new person.
    """
    config, ledger = runtime.config, runtime.ledger
    file, path = project.people_file(site.folder), config.path and config.path.resolve()
    last, last_people = published.read(site.folder), published.read_people(file)
    await _revoke_exposed(last, runtime)

    async def token_of(name: str, secret: str) -> tuple[str, str]:
        while not (token := await ledger.tokens.find(secret)) or token.name != name:
            secret = await ledger.tokens.create(name)
        return secret, token.id

    services, people, links = {}, {}, {}
    for name in config.roster.services:
        services[name] = last.tokens.get(name, "")
        if not (reloaded and name in last.tokens):  # A reload must not undo a revocation.
            services[name], _ = await token_of(name, services[name])
    others = {**last_people.set_aside, **last_people.tokens}
    for name in config.people:
        people[name] = others.pop(name, "")
        if not (reloaded and name in last_people.tokens):
            people[name], token_id = await token_of(name, people[name])
            holder = {"name": name, "token_id": token_id}
            link = await ledger.links.create("sign-in", holder, _LINK_SECONDS)
            links[name] = runtime.settings.link(f"/sign-in/link/{link}")
    # Revoke a person's token only if they were removed from the same config file. If the folder was
    # last used with another config, its people's tokens are set aside.
    for name in last_people.tokens.keys() - people.keys() if last.config == path else ():
        if departed := await ledger.tokens.find(others.pop(name)):
            await ledger.tokens.revoke(departed.id)
    admins = (name for name, person in config.people.items() if person.admin)
    now = published.Published(
        url=site.url,
        temporal_address=site.temporal.address,
        default=next(admins, next(iter(config.people))),
        tokens=services,
        people_file=file,
        public_url=runtime.settings.public_url,
        config=path,
        ledger=digest(runtime.settings.ledger_url),
    )
    published.write(
        site.folder, now, published.People(url=site.url, tokens=people, set_aside=others)
    )
    return links
