"""Reading and validating `sayso.yaml`, which gives a `Config`.

Start at `loading.py`. It finds the file, `reading.py` parses it, and `building.py` validates it.

- `checks`: finding rules that load but cannot do what their author meant.
- `reloading`: reading the file again while a process runs.
"""

from sayso.config.config import Config
from sayso.config.loading import config_from, load_config
from sayso.config.sections import OidcOptions

__all__ = ["Config", "OidcOptions", "config_from", "load_config"]
