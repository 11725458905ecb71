"""Streamed words and `sayso chat`, in the real command on a pseudo-terminal."""

from sayso import Agent
from sayso.agents.scripted import call
from tests.support.flag import Flag
from tests.support.pausing import pausing
from tests.support.shop import REFUND
from tests.support.terminal import Terminal, publish
from tests.support.uploads import SERVICES, png

CTRL_D = "\x04"
RULES = [
    {"tool": "refund", "when": "args.amount <= 20", "effect": "ask", "approvers": ["end_user"]},
    {"tool": "refund", "when": "args.amount > 20", "effect": "ask", "approvers": ["finance"]},
]


async def test_words_show_as_they_are_written_and_cannot_drive_the_terminal(sayso, tmp_path):
    for_run, for_chat = Flag(), Flag()
    start = "Hello \x1b]0;owned\x07 there.\n" + "word " * 40 + "so far and so on. "
    flags = {"run": for_run, "chat": for_chat}
    stack = await sayso(*(Agent(n, pausing(start, flag, "The end.")) for n, flag in flags.items()))
    await publish(stack, tmp_path)
    with (
        Terminal("run", "run", "Go", cwd=tmp_path) as run,
        Terminal("chat", "chat", cwd=tmp_path) as chat,
    ):
        await chat.answer(">", "Go")
        for terminal in (run, chat):
            await terminal.see(r"Agent │ Hello \x1b]0;owned\x07 there. │ word")
            await terminal.see("so far")
        chat.type("half a li")
        for_run.set(), for_chat.set()
        await chat.see("The end.")
        await chat.see("> half a li")
        assert await run.status() == 0
        for terminal in (run, chat):
            assert (terminal.text.count("Hello"), terminal.text.count("word")) == (1, 40)
            assert b"\x1b]" not in terminal.raw


async def test_a_customer_confirms_waits_for_staff_leaves_and_comes_back(sayso, shop, tmp_path):
    small = call("refund", order_id="A1", amount=20)
    agent = shop.agent(["Postage first.", small], ["Now the lamp.", REFUND], "No news.", "Sorry.")
    stack = await sayso(agent, rules=RULES, services=SERVICES)
    await publish(stack, tmp_path)
    (tmp_path / "receipt.png").write_bytes(png())
    command = "chat", "support", "--id", "c", "--as", "backend", "--end-user", "c1"
    with Terminal(*command, "--file", "receipt.png", cwd=tmp_path) as terminal:
        await terminal.answer(">", "It broke.")
        assert "Files │ receipt.png" in await terminal.see("Postage first.")
        assert "needs 1 from the end user" in await terminal.choose("y")
        await terminal.see("is approved")
        await terminal.answer("waits for staff >", "Any news?")
        await terminal.see("No news.")
        terminal.type(CTRL_D)
        await terminal.see("sayso chat support --id c --end-user c1 --as backend")
        assert await terminal.status() == 0

    with (
        Terminal(*command, cwd=tmp_path) as terminal,
        Terminal("review", "--as", "ben", cwd=tmp_path) as staff,
    ):
        await terminal.see("waits for staff")
        await staff.choose("p")
        await staff.answer("Private note:", "Third claim.")
        await staff.choose("n")
        assert "may repeat it to the customer" in await staff.answer("Reason:", "Too old.")
        await terminal.see("Sorry.")
        for words in ("It broke.", "Postage first.", "Now the lamp.", "No news."):
            assert terminal.text.count(words) == 1
        assert "Third claim." not in terminal.text
    (rejected,) = (await stack.read("/v1/requests", status="rejected"))["items"]
    assert (rejected["decisions"][0]["note"], shop.refunds) == ("Third claim.", [20])


async def test_a_customer_types_an_answer_and_sees_no_tools_result(sayso, shop, tmp_path):
    question = call("ask_human", question="Which colour?", choices=["red", "blue"])
    agent = shop.agent(question, call("refund", order_id="A1", amount=20), "All done.")
    await publish(await sayso(agent, rules=RULES, services=SERVICES), tmp_path)
    with Terminal("chat", "support", "--as", "backend", "--end-user", "c1", cwd=tmp_path) as chat:
        await chat.answer(">", "It broke.")
        await chat.answer("- blue", "Blue")
        await chat.choose("y")
        await chat.see("All done.")
        assert "Refunded" not in chat.text and shop.refunds == [20]
