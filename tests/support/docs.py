"""The manual's pages, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PAGES = sorted(
    str(page.relative_to(ROOT))
    for pattern in ("README.md", "CHANGELOG.md", "docs/*.md", "examples/*/README.md")
    for page in ROOT.glob(pattern)
)
# The links of these are checked too. Their code blocks are not examples for tests to run.
OTHER_PAGES = [
    *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/reference/*.md")),
    "CONTRIBUTING.md",
    "benchmarks/README.md",
]


def text_of(page):
    return (ROOT / page).read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]
