"""Forms, and questions with several choices."""

import asyncio
import json
from datetime import date

import pytest
from pydantic import BaseModel, create_model

from sayso import Agent, Ask, Client, Invalid, ToolContext, ask_human, tool
from sayso.agents.scripted import call, scripted
from tests.support import forms
from tests.support.forms import CODE, CODED, FILLED, PICK, Coding, clerk
from tests.support.shop import echo, told


async def send(stack, request, by="ben", **body):
    return await stack.post(f"/v1/requests/{request['id']}/reply", by, **body)


async def test_a_form_names_each_bad_field_and_the_tool_gets_its_own_class(sayso):
    stack = await sayso(clerk(to=["finance"]))
    run = await stack.start()
    request = await stack.pending(run)
    assert request["form"] == Coding.model_json_schema()
    assert (await send(stack, request, "dee", value=FILLED)).status_code == 403

    async def faults(**body):
        response = await send(stack, request, **body)
        assert response.status_code == 422, response.text
        return {each["field"]: each["message"] for each in response.json()["errors"]}

    closed = FILLED | {"cost_centre": 666}
    assert await faults(value=closed) == {"cost_centre": "that centre is closed"}
    await stack.signal(request, "reply", by="ben", value={"account": "Travel"})
    await stack.event(run, "decision.refused", "due: It needs a value.")

    # The schema is checked with no worker up, and the class is found again by the next one.
    await stack.stop_worker()
    assert await faults(value={"cost_centre": 5, "due": "31/1/27", "urgnt": True}) == {
        "account": "It needs a value.",
        "cost_centre": "5 is less than the minimum of 100.",
        "due": "Write a date, such as 2027-01-31.",
        "urgnt": "The form has no such field. Did you mean 'urgent'?",
    }
    assert "is a form" in (await faults(answer="Travel, please"))["value"]
    assert "is a form" in (await faults(value=[FILLED]))["value"]
    assert "give either" in (await faults(answer="x", value=FILLED))["body"]
    assert (await stack.request(request))["status"] == "pending"
    stack.agents = [clerk(to=["finance"])]
    await stack.start_worker()

    await send(stack, request, value=FILLED)
    assert told(await stack.ended(run)) == [CODED]
    answered = await stack.request(request)
    assert answered["value"] == json.loads(answered["answer"]) == FILLED | {"urgent": False}


async def test_a_released_client_or_an_operator_can_answer_a_form(sayso):
    stack = await sayso(clerk(CODE, CODE))
    run = await stack.start()
    await stack.reply(await stack.pending(run), json.dumps(FILLED))
    await stack.event(run, "call.succeeded", CODED)
    await stack.signal(await stack.pending(run), "reply", by="ben", value=FILLED | {"urgent": True})
    assert told(await stack.ended(run)) == ["Travel 120 Jan 31 True"]


async def test_a_schema_or_several_choices_give_a_tool_plain_values(sayso):
    schema = {"type": "object", "properties": {"vendor": {"enum": ["Acme", "Zeta"]}}}
    stack = await sayso(clerk(form=schema))
    for asking, value in [
        ({"form": schema}, {"vendor": "Zeta"}),
        ({"form": None, "choices": ["a", "b"], "multiple": True}, ["a", "b"]),
    ]:
        await stack.stop_worker()
        stack.agents = [clerk(**asking)]
        await stack.start_worker()
        run = await stack.start()
        await send(stack, await stack.pending(run), value=value)
        assert told(await stack.ended(run)) == [repr(value)]


async def test_a_question_that_cannot_be_asked_as_meant_fails_and_goes_to_nobody(sayso):
    class Nearby(BaseModel):
        day: date

    @tool(requires_approval=False)
    def ask(how: str, ctx: ToolContext) -> str | Ask:
        if ctx.answers:
            return type(ctx.answers[0]).__name__
        form = {"made": create_model("Made", day=date), "nearby": Nearby}.get(how)
        return Ask("Well?", form=form, to=["finanse"] if how == "misspelt" else None)

    turn = [call("ask", how=how) for how in ("misspelt", "made", "nearby")]
    stack = await sayso(Agent("a", scripted(turn, echo), tools=[ask]))
    run = await stack.start()
    await send(stack, await stack.pending(run), value={"day": "2027-01-31"})
    misspelt, made, nearby = told(await stack.ended(run))
    assert "no person or group named 'finanse'. Did you mean 'finance'?" in misspelt
    assert "would not be found again after a restart" in made
    assert (nearby, len((await stack.read("/v1/requests"))["items"])) == ("Nearby", 1)


async def test_the_model_reads_why_a_question_could_not_be_asked(sayso):
    tries = []

    @tool(idempotent=True, requires_approval=False)
    def ask(choices: list[str]) -> Ask:
        tries.append(choices)
        return Ask("Which?", choices=choices)

    keys = ["none", "Bearer abcdef0123456789"]
    turn = [call("ask", choices=list(map(str, range(40)))), call("ask", choices=keys)]
    turn += [call("ask_human", question="Which?", choices=keys)]
    stack = await sayso(Agent("a", scripted(turn, echo), tools=[ask, ask_human]))
    many, *masked = told(await stack.ended(await stack.start()))
    assert "could not be asked" in many and "at most 25 items" in many
    assert "may have had its effect" not in many and len(tries) == 2
    outside = await stack.post("/v1/requests", "backend", agent="a", question="?", choices=keys)
    assert outside.status_code == 422
    assert all("Choice 2 holds a secret" in text for text in (*masked, outside.text))


async def test_an_answer_that_a_deploy_has_outdated_waits_for_a_rollback(sayso, monkeypatch):
    @tool(requires_approval=False)
    def code(ctx: ToolContext) -> str | Ask:
        asks = [Ask("Code it", form=forms.Coding), Ask("Sure?"), "Coded."]
        return asks[len(ctx.answers)]

    stack = await sayso(Agent("a", scripted(CODE, echo), tools=[code]))
    run = await stack.start()
    await send(stack, await stack.pending(run), value=FILLED)
    sure = await stack.pending(run, question="Sure?")
    stricter = create_model("Coding", __module__=forms.__name__, project=str)
    monkeypatch.setattr(forms, "Coding", stricter)
    monkeypatch.setitem(globals(), "Coding", stricter)
    await stack.reply(sure, "Yes")
    delayed = await stack.event(run, "call.delayed", "The form of code has changed")
    assert "project: Field required" in delayed["summary"]
    monkeypatch.undo()
    assert told(await stack.ended(run)) == ["Coded."]


async def test_several_choices_are_a_list_of_the_choices_own_words(sayso):
    plain = call("ask_human", question="Why?")
    stack = await sayso(clerk([PICK, plain, call("ask_human", question="No?", multiple=True)]))
    run = await stack.start()
    request, why = await stack.pending(run, multiple=True), await stack.pending(run, multiple=False)
    assert "Pick one or more" in (await send(stack, request, value=[])).json()["detail"]
    for value in (["Red", "Pink"], [1], {"Red": True}, "Pink"):
        refused = await send(stack, request, value=value)
        assert refused.json()["detail"].endswith("a list of one or more of: Red, Green, Blue.")
    assert "is not a form" in (await send(stack, why, value=["Red"])).json()["detail"]
    answered = (await send(stack, request, value=["blue", "Red", "Blue"])).json()
    assert (answered["value"], answered["answer"]) == (["Red", "Blue"], '["Red", "Blue"]')
    await send(stack, why, value="Because")
    results = told(await stack.ended(run))
    assert results[:2] == ['["Red", "Blue"]', "Because"] and "needs `choices`" in results[2]


async def test_an_agent_that_runs_elsewhere_asks_with_a_form_or_several_choices(sayso):
    stack = await sayso(clerk())
    backend, ben = [Client(stack.url, await stack.token(name)) for name in ("backend", "ben")]

    async def answer(value):
        (request,) = await ben.list_requests(status="pending", wait=30)
        with pytest.raises(Invalid):
            await ben.reply(request, value={"account": "Travel", "cost_centre": 1, "due": "soon"})
        await ben.reply(request, value=value)

    async with backend, ben:
        coding = Coding(**FILLED)
        asked = await asyncio.gather(backend.ask("Code it", form=Coding), answer(coding))
        assert asked[0] == coding
        asked = await asyncio.gather(
            backend.ask("Which?", ["a", "c"], multiple=True), answer(["c"])
        )
        assert asked[0] == ["c"]
        with pytest.raises(Invalid, match="at least one field"):
            await backend.ask("Code it", form={"type": "string"})
