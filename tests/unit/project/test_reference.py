"""docs/reference is what the code generates, and leaves nothing out or unexplained."""

import re

import pytest

from sayso.config.building import KEYS
from sayso.runtime.settings import Settings
from scripts.reference import cli, config, http, markdown, pages
from tests.support.docs import ROOT, text_of
from tests.surface import facts
from tests.surface.manual import Manual


@pytest.fixture(scope="module")
def generated():
    return pages()


def test_the_committed_pages_are_what_the_code_generates(generated):
    committed = {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/reference/*")}
    assert committed == set(generated)
    stale = [path for path, text in generated.items() if text_of(path) != text]
    assert not stale, "Run `make reference`, and commit what it changes."


def test_no_two_headings_of_a_page_have_the_same_anchor(generated):
    for text in generated.values():
        links = [markdown.link("", each) for each in re.findall(r"^#+ (.*)", text, re.MULTILINE)]
        assert [link for link in links if links.count(link) > 1] == []


def test_every_command_argument_and_option_has_help():
    commands = dict(cli.commands())
    assert "sayso token create" in commands
    assert [words for words, command in commands.items() if not command.help] == []
    parameters = [(words, each) for words, command in commands.items() for each in command.params]
    assert [(words, each.name) for words, each in parameters if not each.help] == []


def test_every_route_and_parameter_has_a_description():
    operations, unlisted = dict(http.operations()), dict(http.unlisted_routes())
    assert "POST /codec/{way}" in unlisted
    assert [name for name, description in unlisted.items() if not description] == []
    assert [name for name, each in operations.items() if not each.get("description")] == []
    parameters = [
        (name, p) for name, each in operations.items() for p in each.get("parameters", ())
    ]
    assert [
        (n, p["name"]) for n, p in parameters if p["in"] != "path" and "description" not in p
    ] == []


def test_every_config_key_and_setting_has_a_description():
    tables = {each.heading: config.keys_of(each.model) for each in config.SECTIONS}
    tables |= {"top level": config.top_level_keys(), "settings": config.keys_of(Settings)}
    assert [(name, k.name) for name, keys in tables.items() for k in keys if not k.meaning] == []


def test_the_top_level_keys_are_those_that_the_loader_accepts():
    assert sorted(key.name for key in config.top_level_keys()) == sorted(KEYS)


def test_every_variable_that_the_source_names_is_listed(generated):
    source = "".join(path.read_text() for path in ROOT.glob("sayso/**/*.py"))
    named = set(re.findall(r"\bSAYSO_[A-Z_]+\b", source))
    assert "SAYSO_TOKEN" in named
    assert {
        name for name in named if f"`{name}`" not in generated["docs/reference/config.md"]
    } == set()


def test_the_reference_alone_shows_every_option_and_config_key(generated, tmp_path):
    (tmp_path / "docs/reference").mkdir(parents=True)
    for path, text in generated.items():
        (tmp_path / path).write_text(text)
    manual = Manual(tmp_path)
    assert [
        fact for fact in [*facts.command_line(), *facts.config()] if not manual.shows(fact)
    ] == []
    assert manual.shows("http model Request.call_result may be string")
    assert not manual.shows("http model Request.subject may be string")


def test_help_text_is_escaped_outside_code_and_its_options_become_code():
    text = "Use --as or SAYSO_URL\nfor <a> and *, not `--x * <`.\n\n- One\n  item\n- Two"
    expected = "Use `--as` or `SAYSO_URL` for \\<a> and \\*, not `--x * <`.\n\n- One item\n- Two"
    assert markdown.prose(text) == expected
