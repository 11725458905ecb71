"""The terminal prompt, in the real command on a pseudo-terminal."""

import signal

import pytest

from sayso import tool
from sayso.agents.scripted import call
from sayso.core.wire.names import WAKE_SIGNAL
from tests.support.forms import CODE, PICK, clerk
from tests.support.processes import SAYSO
from tests.support.shop import REFUND, told
from tests.support.stack import save_state
from tests.support.terminal import BACKSPACE, CTRL_C, ESC, Terminal, publish

SUPPORT = {"name": "medium", "tool": "refund", "effect": "ask", "approvers": ["support"]}
FINANCE = {"name": "large", "tool": "refund", "effect": "ask", "approvers": ["finance"]}


@pytest.fixture
def start(sayso, tmp_path):
    async def start(*agents, **config):
        stack = await sayso(*agents, **config)
        await publish(stack, tmp_path)
        return stack

    return start


def refund(amount):
    return call("refund", order_id="A1", amount=amount)


async def expire(stack, request):
    """Move the request's deadline to the present, and have its workflow notice."""
    state, now = await stack.ledger.requests.state(request["id"]), await stack.runtime.now()
    rules = tuple(rule.but(deadline=now) for rule in state.rules)
    save_state(stack.ledger, state.but(rules=rules, expires_at=now))
    await stack.temporal.get_workflow_handle(request["run_id"]).signal(WAKE_SIGNAL)


async def test_run_prompts_for_each_request_and_prints_only_the_output(start, shop, tmp_path):
    choice = call("ask_human", question="Damaged?", choices=["Yes", "No"])
    turns = choice, call("ask_human", question="More?"), *map(refund, (500, 300, 30, 31))
    stack = await start(shop.agent(*turns, "All [bold]done"), rules=[SUPPORT], timeout="150m")
    line = f"{SAYSO[0]} run support Go > out"
    with Terminal("-c", line, program="sh", cwd=tmp_path) as terminal:
        assert "[1] │ Yes [2] │ No" in await terminal.choose("2")
        await terminal.see("answered by ana: No")
        await terminal.choose("r")
        await terminal.answer("Answer:", "It rattles")
        await terminal.see("answered by ana: It rattles")

        shown = await terminal.choose("")
        for fact in ("Agent support", "Tool refund", "amount: 500.0", "needs 1 from support"):
            assert fact in shown
        assert "(2h 29m left)" in shown or "(2h 30m left)" in shown
        await terminal.see("Nothing was decided")
        await terminal.choose("n")
        await terminal.answer("Reason:", "Too much")
        await terminal.see("rejected by ana: Too much")

        await terminal.choose("e")
        await terminal.answer('"amount": 300.0}', BACKSPACE * 6 + '"12o"')
        await terminal.see("not valid JSON")
        await terminal.answer('"amount": "12o"', "}")
        await terminal.answer("edit more)", "y")
        await terminal.see("amount: Input should be a valid number")
        await terminal.answer('"amount": "12o"}', BACKSPACE * 6 + "120}")
        assert "amount: 300.0 → 120" in await terminal.answer("edit more)", "")
        await terminal.answer('"amount": 120}', "")
        assert shop.refunds == []
        await terminal.answer("edit more)", "y")
        await terminal.see("approved by ana")

        await terminal.choose("a")
        bounds = await terminal.answer("How long", "1")
        assert "let support call refund with any arguments" in bounds
        assert "[1] for the rest of this run" in bounds
        await terminal.see("Always allowed: refund by support in run")
        await terminal.see("A grant from ana met medium")
        assert await terminal.status() == 0
    assert shop.refunds == [120, 30, 31]
    assert (tmp_path / "out").read_text() == "All [bold]done\n"
    assert (await stack.read("/v1/grants"))["items"][0]["scope"] == "run"


async def test_a_form_is_filled_in_field_by_field_and_a_refusal_loses_nothing(start, tmp_path):
    stack = await start(clerk(CODE, PICK, lambda seen: seen.results[0]))
    run = await stack.start()
    with Terminal("review", cwd=tmp_path) as terminal:
        await terminal.choose("r")
        assert "[1] │ Travel [2] │ Software" in await terminal.answer("account:", "3")
        await terminal.see("Type a number from 1 to 2")
        await terminal.answer("account: 3", BACKSPACE + "2")
        await terminal.answer("At least 100. cost_centre:", "66")
        await terminal.see("less than the minimum of 100")
        await terminal.answer("cost_centre: 66", "6")
        await terminal.answer("such as 2027-01-31. due:", "2027-01-31")
        await terminal.answer("keeps No):", "")
        await terminal.answer("Send it?", "y")
        await terminal.see("that centre is closed")
        await terminal.answer("cost_centre: 666", BACKSPACE + "7")
        await terminal.answer("Send it?", "y")
        await terminal.see('answered by ana: {"account": "Software",')

        await terminal.choose("r")
        await terminal.answer("Numbers:", "3, 4")
        await terminal.answer("Numbers: 3, 4", BACKSPACE + "1")
        assert (await stack.ended(run))["output"] == '["Red", "Blue"]'
        assert "Software 667 Jan 31 False" in (await stack.event(run, "call.succeeded"))["summary"]


async def test_review_follows_what_others_do_while_it_waits_for_a_key(start, shop, tmp_path):
    stack = await start(shop.agent(REFUND), rules=[FINANCE | {"quorum": 2}])
    with Terminal("review", "--as", "ben", cwd=tmp_path) as terminal:
        await terminal.see("Waiting for requests for ben")
        terminal.type("y\ry\r")
        request = await stack.pending(run := await stack.start())
        assert "allow always" not in await terminal.see("Your choice:")
        assert (await stack.request(request))["decisions"] == []

        terminal.type("y")
        await stack.approve(request, by="cy", arguments={"order_id": "A1", "amount": 900})
        await terminal.see("has changed: cy edited the call")
        shown = await terminal.choose("")
        assert "amount: 900.0" in shown
        assert "approved by cy; needs 1 more from finance" in shown
        await terminal.see("Nothing was decided")
        await terminal.choose("y")
        await terminal.see("approved by cy and ben, after an edit")
        assert told(await stack.ended(run))
        assert shop.refunds == [900]

        request = await stack.pending(await stack.start())
        await terminal.see("Your choice:")
        await stack.approve(request, by="cy", comment="Checked")
        await terminal.see("Checked Needs 1 more from finance")
        await terminal.choose("n")
        await terminal.see("Reason:")
        await stack.reject(request, by="cy", reason="On second thought")
        await terminal.see("is rejected by cy: On second thought")

        request = await stack.pending(await stack.start())
        await terminal.see("Your choice:")
        await expire(stack, request)
        await terminal.see("is expired: nobody answered")

        await stack.start()
        await terminal.choose("y")
        await terminal.see("still needs 1 more from finance")
        await terminal.see("Waiting for requests")
        terminal.type(CTRL_C)
        assert await terminal.status() == 130
        assert "Traceback" not in terminal.text


async def test_review_outlasts_the_api_and_needs_no_worker(start, shop, tmp_path):
    others = FINANCE | {"agent": "other"}
    stack = await start(shop.agent(REFUND), shop.agent(REFUND, name="other"), rules=[others])
    not_hers = await stack.pending(await stack.start(agent="other"))
    with Terminal("review", cwd=tmp_path) as terminal:
        await terminal.see("Waiting for requests")
        await stack.stop_api()
        await terminal.see("is unreachable")
        await stack.start_api()
        run = await stack.start()
        await terminal.choose("e")
        await terminal.see("300.0}")
        terminal.type(ESC)
        await terminal.see("Your choice:")

        await stack.stop_api()
        await stack.stop_worker()
        terminal.type("y\r")
        await terminal.see("Not confirmed")
        await stack.start_api()
        await terminal.answer("Send it again?", "y")
        await terminal.see("has not started yet")
        assert not_hers["id"] not in terminal.text
    await stack.start_worker()
    await stack.ended(run)
    assert shop.refunds == [300]


async def test_a_long_hostile_script_is_shown_whole_and_as_text(start, shop, tmp_path):
    @tool(preview=lambda script: "[red]3 files[/red]\x1b]0;title\x07")
    def shell(script: str) -> str:
        return "ran"

    tricks = "\x1b[2J\x1b[H \u202egnp.exe <script> <!channel> [/bold]\rsafe\n"
    script = tricks + "echo 0123456789; " * 350 + "\nrm -rf /data"
    agent = shop.agent(call("shell", script=script), tools=[shell])
    deciders = {"doubt": {"type": "python", "function": f"{__file__}:doubt"}}
    rules = [{"tool": "shell", "effect": "ask", "decider": "doubt"}]
    stack = await start(agent, rules=rules, deciders=deciders)
    with Terminal("run", "support", "Go", "--id", tmp_path.name, cwd=tmp_path, rows=24) as terminal:
        await terminal.see("Approval request")
        shown = await terminal.see("Your choice:")
        assert r"\x1b[2J\x1b[H \u202egnp.exe <script> <!channel> [/bold]\rsafe" in shown
        assert r"[red]3 files[/red]\x1b]0;title\x07" in shown
        assert shown.replace("┆", "").replace(" ", "").count("echo0123456789;") == 350
        assert "> rm -rf /data" in shown
        assert "doubt passed │ It deletes [b]data" in shown
        assert "Scroll up to read it all" in shown
        for raw in (b"\x1b[2J", "\u202e".encode(), b"\x1b]0;"):
            assert raw not in terminal.raw

        terminal.type(CTRL_C)
        await terminal.see("The run goes on without this terminal")
        assert await terminal.status() == 130
    assert (await stack.read(f"/v1/runs/{tmp_path.name}"))["status"] == "waiting"


def doubt(request):
    from sayso.deciders import Pass

    return Pass("It deletes [b]data")


@pytest.mark.parametrize("columns", [30, 120])
async def test_a_table_fits_any_width_with_its_ids_whole(start, shop, tmp_path, columns):
    stack = await start(shop.agent(call("refund", order_id="日本語" * 50, amount=1)))
    request = await stack.pending(await stack.start())
    with Terminal("requests", cwd=tmp_path, columns=columns) as terminal:
        assert await terminal.status() == 0
        lines = terminal.text.splitlines()
    assert any(line.startswith(request["id"]) for line in lines)
    assert "refund(order_id=" in lines[-1]
    assert lines[-1].endswith("…")


async def test_a_background_job_does_not_take_the_terminal(tmp_path):
    with Terminal("-mc", f"{SAYSO[0]} review & wait $!", program="bash", cwd=tmp_path) as terminal:
        await terminal.see("There is no terminal to prompt on")
        assert await terminal.status() == 1


async def test_joiners_stay_in_words_and_push_no_line_past_the_edge(start, shop, tmp_path):
    @tool
    def post(text: str, to: str) -> str:
        return "posted"

    # Rich gives a letter after a joiner no width, though a terminal gives it a cell.
    text = "ب\u200d" * 150 + "ب"
    await start(shop.agent(call("post", text=text, to="ad\u200cmin"), tools=[post]))
    with Terminal("run", "support", "می\u200cخواهم", cwd=tmp_path) as terminal:
        await terminal.see("Approval request")
        await terminal.see("Your choice:")
        card = terminal.raw.decode().partition("Approval request")[2].partition("Your choice")[0]
    assert "می\u200cخواهم" in card and r"ad\u200cmin" in card
    assert (card.count("ب"), card.count("\u200d")) == (151, 150)
    assert max(len(line.replace("\u200d", "")) for line in card.splitlines() if "ب" in line) <= 80


async def test_ctrl_c_reaches_a_terminals_program_though_the_tests_ignore_it(tmp_path):
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        terminal = Terminal("-c", "echo ready; exec cat", cwd=tmp_path, program="sh")
    finally:
        signal.signal(signal.SIGINT, before)
    with terminal:
        await terminal.see("ready")
        terminal.type(CTRL_C)
        await terminal.status()
        assert terminal.child.signalstatus == signal.SIGINT
