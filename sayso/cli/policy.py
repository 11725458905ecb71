"""`sayso policy`: check a config, explain one call, and try a new policy on past calls."""

import json
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sayso.cli.options import ConfigPath, Json, LedgerDir

if TYPE_CHECKING:
    from sayso.config import Config
    from sayso.core.verdicts import Call, Terms, Verdict
    from sayso.ledger.calls import PastCall
    from sayso.policy import Policy

app = typer.Typer(help="Check, explain and try out the rules.", no_args_is_help=True)

_EXAMPLES_SHOWN = 5


@app.command()
def check(
    file: Annotated[str | None, typer.Argument(help="The agents' file or module.")] = None,
    config_path: ConfigPath = None,
) -> None:
    """Find mistakes in the config, and rules that cannot do what they say."""
    from sayso.agents.loading import load_agents
    from sayso.config import load_config
    from sayso.core.errors import ConfigError

    config = load_config(config_path)
    agents = [agent.info() for agent in load_agents(file)]
    if problems := config.problems(agents):
        heading = f"{config.path} has {_count(len(problems), 'problem')}:"
        raise ConfigError("\n".join([heading, *problems]))
    if config.path is None:
        _say("There is no sayso.yaml here, so the defaults apply: no rules, and one admin, dev.")
        return
    _say(f"{config.path}: {_count(len(config.policy.rules), 'rule')}, no problems found.")
    if not agents:
        _say("Tool, agent and argument names were not checked. For that: sayso policy check FILE")
    elif elsewhere := [name for name, rule in config.policy.rules.items() if rule.server]:
        _say(f"The tools of MCP servers were not checked, in rules: {', '.join(elsewhere)}.")
    if config.policy.mode != "default":
        _say(f"The mode is {config.policy.mode}, so the rules do not apply as written.")


@app.command()
def explain(
    tool: Annotated[str, typer.Argument(help="The tool's name.")],
    arguments_json: Annotated[str, typer.Argument(help="Its arguments, as a JSON object.")] = "{}",
    agent: Annotated[str | None, typer.Option(help="The agent that makes the call.")] = None,
    server: Annotated[str | None, typer.Option(help="The MCP server that has the tool.")] = None,
    started_by: Annotated[str | None, typer.Option(help="Who started the run.")] = None,
    file: Annotated[
        str | None, typer.Option(help="The agents' file, for the tool's options and validation.")
    ] = None,
    config_path: ConfigPath = None,
    as_json: Json = False,
) -> None:
    """Show how each rule meets one call, the verdict, and who would be asked. Runs nothing."""
    from sayso.config import load_config
    from sayso.core.errors import Invalid
    from sayso.core.masking import mask
    from sayso.core.text import call_summary, did_you_mean
    from sayso.core.verdicts import Call
    from sayso.policy.wording import demands

    config = load_config(config_path, import_code=False)
    if started_by and not config.principal(started_by):
        hint = did_you_mean(started_by, [*config.people, *config.services])
        raise Invalid(f"--started-by: there is no person or service {started_by!r}.{hint}")
    if tool == "ask_human" and not server:
        raise Invalid(
            "No rule applies to ask_human. A question goes to: "
            f"{demands(config.policy.question_terms())}."
        )
    arguments = _read_arguments(arguments_json)
    call = Call(
        agent=agent or "", tool=tool, arguments=arguments, server=server, started_by=started_by
    )
    notes: list[str] = []
    secret: list[str] = []
    if server:
        from sayso.core.limits import GATEWAY_WAIT_SECONDS

        call = call.but(default_timeout=GATEWAY_WAIT_SECONDS)
    elif file:
        call, secret = _as_a_run_would(call, file)
    else:
        notes.append("Without --file, the tool's own options and validation were not applied.")
    if not call.agent and any(rule.agent for rule in config.policy.rules.values()):
        notes.append("Without --agent, rules for particular agents were passed over.")
    verdict, shown = config.policy.assess(call), mask(call.arguments, secret)[0]
    rules = [
        {"name": m.name, "effect": m.rule.effect, "when": m.rule.when, "matched": m.matched}
        | {"why": m.why, "error": m.error}
        for m in config.policy.match(call)
    ]
    asked = {terms.name: _who(config, terms, started_by) for terms in verdict.terms}
    if as_json:
        report = {"call": call.but(arguments=shown).model_dump(), "rules": rules}
        typer.echo(json.dumps(report | {"verdict": verdict.model_dump(), "asked": asked}, indent=2))
        return
    _say(call_summary(tool, shown) + (f" by agent {call.agent}" if call.agent else ""), "")
    width = max(map(len, config.policy.rules), default=0)
    for rule in rules:
        why = f"its condition failed: {rule['why']}" if rule["error"] else rule["why"]
        outcome = "matches " if rule["matched"] else "no match"
        _say(f"  {outcome}  {rule['effect']:5}  {rule['name']:{width}}  {why}")
    _say(*([] if rules else ["  There are no rules."]), "")
    _say(f"Verdict: {verdict.effect}. {verdict.reason}")
    for terms in verdict.terms:
        _say(f"  {terms.name}: {demands(terms)}")
        _say(f"    may decide: {', '.join(asked[terms.name]) or 'nobody'}")
    _say(*([""] if notes else []), *notes)


def _read_arguments(text: str) -> dict[str, Any]:
    from sayso.core.errors import Invalid
    from sayso.core.limits import check_json

    repair = """Write a JSON object in single quotes, like '{"amount": 50}'."""
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The arguments are not JSON: {error}. {repair}") from None
    if not isinstance(arguments, dict):
        raise Invalid(f"The arguments are not an object. {repair}")
    check_json(arguments)
    return arguments


def _as_a_run_would(call: "Call", file: str) -> "tuple[Call, list[str]]":
    """The call with its tool's options and validated arguments, and the tool's secret names."""
    from sayso.agents.loading import load_agents
    from sayso.core.errors import Invalid, NotFound
    from sayso.core.text import did_you_mean

    agents = {agent.name: agent for agent in load_agents(file)}
    if call.agent and call.agent not in agents:
        hint = did_you_mean(call.agent, agents) or f" It has: {', '.join(agents)}."
        raise NotFound(f"{file} has no agent {call.agent!r}.{hint}")
    among = [agents[call.agent]] if call.agent else list(agents.values())
    owners = [agent for agent in among if call.tool in agent.tools]
    if not owners:
        known = sorted({name for agent in among for name in agent.tools})
        hint = did_you_mean(call.tool, known) or f" It has: {', '.join(known) or 'none'}."
        raise NotFound(f"{call.agent or file} has no tool {call.tool!r}.{hint}")
    if len(owners) > 1:
        names = ", ".join(agent.name for agent in owners)
        raise Invalid(f"Several agents have {call.tool!r}: {names}. Choose one with --agent.")
    tool = owners[0].tools[call.tool]
    return call.but(
        agent=owners[0].name,
        arguments=tool.validate(call.arguments),
        read_only=tool.read_only,
        requires_approval=tool.requires_approval,
    ), list(tool.secret)


def _who(config: "Config", terms: "Terms", started_by: str | None) -> list[str]:
    from sayso.core.machine import may_vote

    return [
        v.name for v in config.voters() if may_vote(terms, v.name, v.groups, v.role, started_by)
    ]


@app.command()
def simulate(
    new: Annotated[Path, typer.Argument(metavar="NEW.yaml", help="The config to try.")],
    data_dir: LedgerDir = None,
    as_json: Json = False,
) -> None:
    """Assess the ledger's past calls under another config, and show which verdicts change."""
    import asyncio

    from sayso.config import load_config
    from sayso.policy.wording import outline

    total, changes = asyncio.run(
        _changes(load_config(new, import_code=False).policy, _ledger_url(data_dir))
    )
    if as_json:
        items = [
            {"id": past.id, "run_id": past.run_id, "at": past.at.isoformat()}
            | {"agent": past.call.agent, "tool": past.call.tool, "summary": past.summary}
            | {"before": past.verdict.model_dump(), "after": after.model_dump()}
            for past, after in changes
        ]
        typer.echo(json.dumps({"calls": total, "changes": items}, indent=2))
        return
    _say(f"{len(changes)} of {_count(total, 'past call')} would change under {new}.")
    order = ("allow", "ask", "deny")
    groups = defaultdict(list)
    # What would newly run unasked comes first, since that is where a mistake costs most.
    for past, after in sorted(changes, key=lambda pair: order.index(pair[1].effect)):
        groups[outline(past.verdict), outline(after), after.errors].append(past)
    for (before, now, errors), calls in groups.items():
        _say("", _count(len(calls), "call"), f"  was  {before}", f"  now  {now}")
        _say(*(f"       {error}" for error in errors))
        for past in calls[-_EXAMPLES_SHOWN:]:
            _say(f"    {past.at:%Y-%m-%d %H:%M}  {past.run_id or past.call.agent}  {past.summary}")
        if len(calls) > _EXAMPLES_SHOWN:
            _say(f"    and {len(calls) - _EXAMPLES_SHOWN} earlier; --json lists them all")


def _ledger_url(data_dir: Path | None) -> str:
    from sayso.core.errors import NotFound
    from sayso.runtime.settings import Settings

    url = (Settings(data_dir=data_dir) if data_dir else Settings()).ledger_url
    # Opening a ledger that is not there would create an empty one.
    backend, _, file = url.partition(":///")
    if backend.startswith("sqlite") and not Path(file).is_file():
        raise NotFound(f"There is no ledger at {file}. Give --data-dir, or set SAYSO_DATABASE_URL.")
    return url


async def _changes(policy: "Policy", url: str) -> "tuple[int, list[tuple[PastCall, Verdict]]]":
    from sayso.ledger import Ledger
    from sayso.policy.wording import differs

    total, changes = 0, []
    with closing(Ledger(url)) as ledger:
        async for past in ledger.calls.past():
            total += 1
            if differs(past.verdict, after := policy.assess(past.call)):
                changes.append((past, after))
    return total, changes


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _say(*lines: str) -> None:
    from sayso.core.text import visible

    for line in lines:
        typer.echo(visible(line))
