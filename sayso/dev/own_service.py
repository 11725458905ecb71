"""The service that `sayso dev` adds to every config, for the hook and the gateway to act as."""

from dataclasses import replace

from sayso.client.connection import DEV_SERVICE
from sayso.config import Config
from sayso.config.reloading.config_file import ConfigFile
from sayso.core.people.principals import Principal


def with_own_service(config: Config) -> Config:
    """Add the service, unless the config already uses its name."""
    if config.roster.has(DEV_SERVICE):
        return config
    # Add it to `unlisted`, not `services`. This service may use any agent, so in `services` it
    # would make every agent's name look valid, and silence the warnings about misspelt names.
    return replace(config, unlisted={DEV_SERVICE: Principal(name=DEV_SERVICE, role="service")})


class DevConfigFile(ConfigFile):
    """A `ConfigFile` that adds the service of `sayso dev` to each config that it reloads."""

    def load(self, content: bytes | str, present: Config) -> Config:
        return with_own_service(super().load(content, present))
