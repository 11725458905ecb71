"""`sayso policy explain`: which rules match one call, and why."""

from collections.abc import Collection
from typing import Annotated

import typer

from sayso.agents.agent import with_sub_agents
from sayso.agents.loading import load_agents
from sayso.agents.tools.base import BaseTool
from sayso.cli.config_lookup import config_to_try
from sayso.cli.on_ledger import roster_for
from sayso.cli.options import ConfigPath, Json, LedgerDir
from sayso.cli.terminal.arguments import parse
from sayso.cli.terminal.printing import say
from sayso.core.calls.verdicts import Call
from sayso.core.errors import Invalid, NotFound
from sayso.core.json.exact import write_json
from sayso.core.json.strict import parse_object
from sayso.core.limits import GATEWAY_WAIT_SECONDS
from sayso.core.masking.masks import mask
from sayso.core.people.end_users import END_USER, check_id, plainly
from sayso.core.requests.permissions import able_to_vote
from sayso.core.wording.text import call_summary, did_you_mean
from sayso.policy import Policy
from sayso.policy.aliases import assess_as
from sayso.policy.conditions import expression
from sayso.policy.wording import demands, takes


def explain(
    tool: Annotated[str, typer.Argument(help="The tool's name.")],
    arguments_json: Annotated[
        str, typer.Argument(help="The call's arguments, as a JSON object.")
    ] = "{}",
    agent: Annotated[str | None, typer.Option(help="The agent that makes the call.")] = None,
    server: Annotated[
        str | None,
        typer.Option(
            help="The MCP server that has the tool. The call then counts as the gateway's."
        ),
    ] = None,
    started_by: Annotated[str | None, typer.Option(help="Who started the run.")] = None,
    end_user: Annotated[
        str | None, typer.Option(metavar="ID", help="The customer whose run it is.")
    ] = None,
    context: Annotated[str, typer.Option(metavar="JSON", help="The run's context.")] = "{}",
    facts: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="The facts that the tool's lookup would return."),
    ] = None,
    above: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AGENT", help="For a sub-agent: an agent that it works for. May be repeated."
        ),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(
            help="The agents' file, to validate the arguments and apply the tool's options as a "
            "run would."
        ),
    ] = None,
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
    as_json: Json = False,
) -> None:
    """Show which rules match a call, the verdict, and who would be asked.

    Nothing runs, not even a lookup of facts. Grants, and what budgets have left, are not counted.
    """
    config = config_to_try(config_path, agents_file=file)
    roster = roster_for(config, data_dir)
    if started_by and not roster.principal(started_by):
        hint = did_you_mean(started_by, [*roster.people, *roster.services])
        raise Invalid(f"--started-by: there is no person or service {started_by!r}.{hint}")
    if end_user is not None:
        check_id(end_user, "--end-user")
    if tool == "ask_human" and not server:
        policy = config.policy
        asked_of = demands(policy.end_user_terms() if end_user else policy.question_terms())
        raise Invalid(f"No rule applies to ask_human. A question goes to: {asked_of}.")
    arguments = parse(arguments_json)
    call = Call(
        agent=agent or "", tool=tool, arguments=arguments, server=server, started_by=started_by
    )
    call = call.but(context=parse_object(context, "--context"), above=tuple(above or ()))
    call = call.but(facts=parse_object(facts or "{}", "--facts"), end_user=end_user)
    notes: list[str] = []
    secret: Collection[str] = ()
    public: Collection[str] = ()
    aliases: Collection[str] = ()
    if server:
        call = call.but(default_timeout=GATEWAY_WAIT_SECONDS)
    elif file:
        call, found = _as_a_run_would(call, file)
        secret, public, aliases = found.secret, found.public, found.aliases
        config.source.check_environment()
    else:
        notes.append("Without --file, the tool's own options and validation were not applied.")
    if not call.agent and any(rule.agent for rule in config.policy.rules.values()):
        notes.append("Without --agent, rules for particular agents were passed over.")
    if not end_user and _asks_end_user(config.policy, call):
        notes.append("Without --end-user, the run has no end user for a rule to ask.")
    if facts is None and _reads_facts(config.policy, call):
        notes.append("No lookup was run. Without --facts, the rules that read facts found none.")
    names = call.tool, *aliases
    verdict = assess_as(config.policy, call, names, roster)
    by_name = zip(*(config.policy.match(call.but(tool=name)) for name in names), strict=True)
    if verdict.charges:
        notes.append("What a budget has left was not looked at. For that: sayso budgets")
    all_terms = (*verdict.terms, *(charge.terms for charge in verdict.charges))
    masked_arguments = mask(call.arguments, secret, [*public, *config.public_names(tool)])[0]
    rules = [
        {"name": m.name, "effect": m.rule.effect, "when": m.rule.when, "matched": m.matched}
        | {"why": m.why, "error": m.error}
        for m in (max(each, key=lambda match: match.matched) for each in by_name)
    ]
    asked = {
        terms.name: [voter.name for voter in able_to_vote(terms, roster, started_by)]
        for terms in all_terms
    }
    if as_json:
        masked = call.but(
            arguments=masked_arguments, context=mask(call.context)[0], facts=mask(call.facts)[0]
        )
        report = {"call": masked.model_dump(), "rules": rules}
        typer.echo(write_json(report | {"verdict": verdict.for_people(), "asked": asked}, indent=2))
        return
    say(
        call_summary(tool, masked_arguments) + (f" by agent {call.agent}" if call.agent else ""), ""
    )
    width = max(map(len, config.policy.rules), default=0)
    for rule in rules:
        why = f"its condition failed: {rule['why']}" if rule["error"] else rule["why"]
        outcome = "matches " if rule["matched"] else "no match"
        say(f"  {outcome}  {rule['effect']:5}  {rule['name']:{width}}  {why}")
    say(*([] if rules else ["  There are no rules."]), "")
    say(f"Verdict: {verdict.effect}. {verdict.reason}")
    leads = [""] * len(verdict.terms) + [
        f"{takes(c)}. If it does not fit: " for c in verdict.charges
    ]
    for lead, terms in zip(leads, all_terms, strict=True):
        say(
            f"  {terms.name}: {lead}{demands(terms)}",
            *([f"    {terms.note}"] if terms.note else []),
        )
        say(f"    may decide: {', '.join(map(plainly, asked[terms.name])) or 'nobody'}")
    say(*([""] if notes else []), *notes)


def _asks_end_user(policy: Policy, call: Call) -> bool:
    return any(END_USER in (m.rule.approvers or ()) for m in policy.match(call) if m.matched)


def _reads_facts(policy: Policy, call: Call) -> bool:
    sources = (source for rule in policy.rules_for(call) for source in rule.sources.values())
    return any("facts" in expression(source).variables for source in sources)


def _as_a_run_would(call: Call, file: str) -> tuple[Call, BaseTool]:
    """Validate a call as a run would, and return it with its tool."""
    agents = {agent.name: agent for agent in with_sub_agents(load_agents(file))}
    if call.agent and call.agent not in agents:
        hint = did_you_mean(call.agent, agents) or f" It has: {', '.join(agents)}."
        raise NotFound(f"{file} has no agent {call.agent!r}.{hint}")
    among = [agents[call.agent]] if call.agent else list(agents.values())
    owners = [agent for agent in among if agent.tools.get(call.tool)]
    if not owners:
        known = sorted({name for agent in among for name in agent.tools})
        hint = did_you_mean(call.tool, known) or f" It has: {', '.join(known) or 'none'}."
        raise NotFound(f"{call.agent or file} has no tool {call.tool!r}.{hint}")
    if len(owners) > 1:
        names = ", ".join(agent.name for agent in owners)
        raise Invalid(f"Several agents have {call.tool!r}: {names}. Choose one with --agent.")
    tool = owners[0].tools.get(call.tool)
    assert tool
    call = call.but(agent=owners[0].name, tool=tool.name, arguments=tool.validate(call.arguments))
    call = call.but(read_only=tool.read_only, requires_approval=tool.requires_approval)
    return call, tool
