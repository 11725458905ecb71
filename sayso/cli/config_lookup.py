"""Finding the config and the public URL, for commands that do not go through the API."""

import os
from pathlib import Path

from sayso.config import Config, config_from, load_config
from sayso.config.loading import find_config
from sayso.dev import published
from sayso.runtime.settings import Settings


def config_for(path: Path | None, data_dir: Path | None) -> Config:
    """Load the config that goes with a ledger.

    That is the file that is named, else that of a running `sayso dev`, else the working folder's.
    """
    named = path or os.environ.get("SAYSO_CONFIG")
    if not named and (dev := published.running(Settings.at(data_dir))):
        return load_config(dev.config, import_code=False) if dev.config else config_from({})
    return load_config(path, import_code=False)


def config_to_try(
    path: Path | None, *, import_code: bool = False, agents_file: str | None = None
) -> Config:
    """Load the config to check or try out. A file in this folder wins over that of `sayso dev`."""
    if not (find_config(path) or agents_file) and (dev := published.running(Settings())):
        path = dev.config
    return load_config(path, import_code=import_code, agents_file=agents_file)


def settings_for(data_dir: Path | None) -> Settings:
    """Return the settings, with the address of a running `sayso dev` unless one is set."""
    settings = Settings.at(data_dir)
    if "public_url" not in settings.model_fields_set and (dev := published.running(settings)):
        return settings.model_copy(update={"public_url": dev.public_url})
    return settings
