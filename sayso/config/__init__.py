"""Reading and checking `sayso.yaml`."""

from sayso.config.config import Config
from sayso.config.loading import config_from, load_config
from sayso.config.sections import OidcOptions

__all__ = ["Config", "OidcOptions", "config_from", "load_config"]
