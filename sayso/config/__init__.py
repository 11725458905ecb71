"""Reading and validating `sayso.yaml`, which gives a `Config`.

checks/: finding rules that load but cannot do what their author meant.
reloading/: reading the file again while a process runs.
"""

from sayso.config.config import Config
from sayso.config.loading import config_from, load_config
from sayso.config.sections import OidcOptions

__all__ = ["Config", "OidcOptions", "config_from", "load_config"]
