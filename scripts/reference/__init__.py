"""Generates docs/reference from the code. Run it with `make reference`.

`cli`, `http` and `config` each write one page, and the other modules serve them.
To change what a page says of a command, a route or a key, change its help text or docstring.
"""

from scripts.reference import cli, config, http


def pages() -> dict[str, str]:
    """Generate each page's text, by its path in the repository."""
    return {
        "docs/reference/cli.md": cli.page(),
        "docs/reference/config.md": config.page(),
        "docs/reference/http.md": http.page(),
    }
