"""The manual's links and examples. Those that need a server are in acceptance/test_manual.py."""

import json
import re
import shlex

import pytest
import typer
from pydantic import SecretStr

from sayso.channels import wording
from sayso.channels.base import Channel, ChannelError, Message
from sayso.channels.trial import trial
from sayso.cli.main import app
from sayso.config import config_from
from sayso.core.requests.decisions import Approval
from tests.support.docs import EXAMPLES, OTHER_PAGES, PAGES, ROOT, blocks, pages_with, text_of

SELF_CONTAINED = ["docs/agents.md", "docs/approval-terms.md", "docs/deciders.md"]
SELF_CONTAINED += ["docs/runs.md", "docs/sub-agents.md", "docs/mcp-tools.md", "docs/facts.md"]
RUN_ELSEWHERE = ["README.md", "docs/client.md", "docs/external-agents.md", "docs/testing.md"]
RUN_ELSEWHERE += ["docs/hosting.md", "docs/tutorial.md", "docs/adopting.md"]


def prose(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    """The arguments of each `sayso` in the page's shell examples."""
    for block in blocks(page, "sh") + blocks(page, "console"):
        for line in re.findall(
            r"(?:^|^\$ |\$\()sayso ((?:(?! \|\s)[^)>\n])*)", block, re.MULTILINE
        ):
            yield shlex.split(line, comments=True)


def parse(command, arguments):
    """As far as the options' names and the number of arguments. Nothing runs."""
    context = command.context_class(command, **command.context_settings)
    values, rest, _ = command.make_parser(context).parse_args(list(arguments))
    if rest:
        inner = hasattr(command, "get_command") and command.get_command(context, rest[0])
        assert inner, f"{rest[0]!r} is one word too many."
        parse(inner, rest[1:])
    return values


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES])
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https://)([^)]*)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [
        page for page in PAGES if page.startswith("docs/") and page not in prose("README.md")
    ] == []


@pytest.mark.parametrize("page", [page for page in PAGES if page.startswith("docs/")])
def test_every_page_opens_with_its_purpose_and_an_example(page):
    opening = text_of(page).partition("\n## ")[0]
    assert re.match(r"# .+\n\n[A-Z`]", opening)
    assert "```" in opening


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_every_config_loads_without_problems(page, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-1-2-abc")
    monkeypatch.setenv("SLACK_APP_TOKEN", "xapp-1-2-abc")
    monkeypatch.setenv("OIDC_CLIENT_SECRET", "secret")
    monkeypatch.setenv("MAIL_CLIENT_SECRET", "secret")
    for block in blocks(page, "yaml"):
        assert config_from(block).problems([]) == []


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))])
def test_every_command_is_one_that_the_cli_takes(page):
    for arguments in commands(page):
        parse(typer.main.get_command(app), arguments)


@pytest.mark.parametrize("line", ["aprove ID", "approve ID --coment x", "token create a b"])
def test_a_command_that_the_cli_does_not_take_would_be_noticed(line):
    with pytest.raises(Exception, match=r"too many|No such option"):
        parse(typer.main.get_command(app), line.split())


def test_the_json_for_clients_and_approvers_is_what_sayso_takes():
    (grant,) = blocks("docs/approval-terms.md", "json")
    assert Approval.model_validate_json(grant).grant.uses == 10
    server = json.loads(blocks("docs/mcp-gateway.md", "json")[0])["mcpServers"]["git"]
    parse(typer.main.get_command(app), server["args"])


def test_no_page_has_python_that_no_test_runs():
    assert set(pages_with("python")) == {*SELF_CONTAINED, *RUN_ELSEWHERE, "docs/channels.md"}


@pytest.mark.parametrize("page", SELF_CONTAINED)
def test_the_python_runs(page):
    for block in blocks(page, "python"):
        defined = {}
        exec(block, defined)
        assert len(defined) > 2


def test_the_quickstart_is_the_readmes():
    adopting, quickstart = blocks("README.md", "python")
    assert quickstart == (EXAMPLES / "quickstart/agents.py").read_text()
    assert all(line in text_of("docs/adopting.md") for line in adopting.splitlines())
    assert blocks("README.md", "yaml") == [(EXAMPLES / "quickstart/sayso.yaml").read_text()]


async def test_the_example_of_a_new_channel_sends():
    paged, message = [], trial("pager", [], "https://sayso.example.com")

    async def page(key, title, url):
        paged.append(title)
        return key.get_secret_value() == "right"

    known = {"Channel": Channel, "ChannelError": ChannelError, "Message": Message}
    known |= {"SecretStr": SecretStr, "wording": wording, "page": page}
    exec(*blocks("docs/channels.md", "python"), known)
    assert await known["Pager"](key="right").send(message) == "paged whoever is on call"
    with pytest.raises(ChannelError):
        await known["Pager"](key="wrong").send(message)
    assert len(paged) == 2
