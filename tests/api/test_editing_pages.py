"""Edits, forms and a reviewer's place, over plain HTTP as a browser without scripts has them."""

import html
import re

import pytest
import sqlalchemy as sa

from sayso import Ask, tool
from sayso.agents.scripted import call
from sayso.channels import wording
from sayso.ledger.db.schema import links
from tests.support.forms import PICK
from tests.support.orders import buyer
from tests.support.shop import REFUND
from tests.support.visitor import words

TWO = {"tool": "*", "effect": "ask", "approvers": ["finance"], "quorum": 2}


def field(page, label):
    return re.search(rf'for="(\S+)">(<code>)?{label}\b', page.text)[1]


def link(page, key):
    found = re.search(rf'href="([^"]+)" data-key="{key}"', page.text)
    return found and html.unescape(found[1])


def request_in(address):
    return re.search(r"req_\w+", str(address))[0]


async def test_the_changed_item_comes_first_in_the_api_a_channel_and_a_page(new_api):
    api = await new_api(buyer(60), rules=[TWO])
    request = await api.ask()
    request["arguments"]["lines"][41]["qty"] = 7
    edited = await api.edit(request, "ben", request["arguments"])
    change = {"path": ["lines", "41", "qty"], "kind": "changed", "before": 1, "after": 7}
    assert edited["revisions"][0]["changes"] == [change]
    assert (await api.get(f"/v1/requests/{request['id']}")).text.count("19.90") >= 60

    heading, text = wording.parts(await api.ledger.requests.get(request["id"]))[0]
    assert (heading, text.split("\n")[1]) == ("What changed", "lines.41.qty: 1 → 7")
    cy = await api.sign_in("cy")
    for path in (f"/requests/{request['id']}", f"/review?id={request['id']}"):
        before, _ = words(await cy.http.get(path)).split("Arguments")
        assert "lines.41.qty: 1 → 7" in before


async def test_a_harmless_edit_does_not_cover_an_earlier_one(new_api):
    api = await new_api(rules=[TWO])
    request = await api.ask()
    await api.edit(request, "ben", {"order_id": "A1", "amount": 9999})
    await api.edit(request, "ben", {"order_id": "A2", "amount": 9999}, revision=2)
    page = await (await api.sign_in("cy")).http.get(f"/requests/{request['id']}")
    _, text = wording.parts(await api.ledger.requests.get(request["id"]))[0]
    for first in (words(page).split("Arguments")[0], text):
        assert "amount: 300.0 → 9999" in first


async def test_a_channel_says_how_many_changes_it_leaves_out(new_api):
    api = await new_api(buyer(60), rules=[TWO])
    request = await api.ask()
    await api.edit(request, "ben", request["arguments"] | {"lines": []})
    _, text = wording.parts(await api.ledger.requests.get(request["id"]))[0]
    assert text.endswith("\nAnd 50 more changes.")


async def test_every_post_redirects_and_the_ledger_cannot_read_what_was_typed(new_api):
    api = await new_api(rules=[TWO], delegation=True)
    request = await api.ask()
    path, ben = f"/requests/{request['id']}", await api.sign_in("ben")
    page, form = await ben.http.get(path), await ben.http.get(f"{path}/edit")
    batch = await ben.http.get("/review", params={"id": request["id"]})
    typed = "Kept for me"
    answers = [
        await ben.submit(page, "reassign", to="nobody", note=typed),
        await ben.submit(form, "nonce", step="check", **{field(form, "order_id"): typed}),
        await ben.submit(form, "nonce", step="check", **{field(form, "amount"): typed}),
        await ben.submit(batch, "nonce", action="approve", note=typed),
        await ben.submit(await ben.http.get("/away"), "go", to=typed, until="2001-01-01"),
    ]
    for answer in answers:
        assert (answer.request.method, typed in answer.text) == ("GET", True)
        assert typed in (await ben.http.get(answer.url)).text
        for other in (await api.sign_in("ben"), await api.sign_in("cy")):
            assert typed not in (await other.http.get(answer.url)).text
    assert "to:" not in words(answers[0])
    with api.ledger.db.reading() as tx:
        assert typed not in str(tx.execute(sa.select(links)).all())


async def test_back_to_an_edit_that_was_sent_gives_the_request(new_api):
    api = await new_api(rules=[TWO])
    request = await api.ask()
    path, ben = f"/requests/{request['id']}", await api.sign_in("ben")
    form = await ben.http.get(f"{path}/edit")
    check = await ben.submit(form, "nonce", step="check", **{field(form, "amount"): "1,5"})
    assert "amount: 300.0 → 1.5" in words(check)
    await api.edit(request, "ben", {"order_id": "A1", "amount": 1.5})
    assert (await ben.http.get(check.url)).url.path == path


async def test_a_queued_edit_that_is_refused_can_be_taken_up_again(new_api):
    api = await new_api(buyer(3))
    request = await api.ask()
    ana = await api.sign_in()
    form = await ana.http.get(f"/requests/{request['id']}/edit")
    first = re.search(r'name="(\S+-keep)"', form.text)[1]
    second = re.findall(r'for="(\S+)"><code>qty', form.text)[1]
    check = await ana.submit(form, "nonce", step="check", **{first: None, second: "0"})
    queued = await ana.submit(check, "arguments", step="send")
    assert "lines.0.qty: 1 → 0" in words(queued)

    await api.catch_up()
    refused = await ana.http.get(queued.url)
    assert "Go back to your edit" in words(refused)
    again = await ana.http.get(link(refused, "e"))
    assert re.search(rf'name="{second}"[^>]*aria-invalid="true"[^>]*value="0"', again.text)
    assert not re.search(rf'name="{first}"[^>]*checked', again.text)


async def test_an_answer_goes_to_json_and_back_with_nothing_lost(new_api, shop):
    schema = {"properties": {"who": {"type": "string"}, "nights": {"type": "integer"}}}
    schema["properties"]["rooms"] = {"type": "integer", "default": 5}

    @tool(read_only=True)
    def trip() -> Ask:
        return Ask("Trip?", form=schema | {"required": ["who", "nights"]})

    api = await new_api(shop.agent(call("trip"), tools=[trip]))
    request = await api.ask()
    ana = await api.sign_in()
    page = await ana.http.get(f"/requests/{request['id']}")
    as_json = await ana.submit(page, "reply", tab="json", **{field(page, "Who"): "Maya"})
    assert '"who": "Maya"' in words(as_json)
    page = await ana.submit(as_json, "reply", tab="fields", json="{“who”: “Lena”}")
    assert ('value="Lena"' in page.text, "Nights (optional)" in words(page)) == (True, False)
    await ana.submit(page, "reply", **{field(page, "Nights"): "2"})
    assert (await api.request(request))["value"] == {"who": "Lena", "nights": 2, "rooms": 5}


async def test_a_refusal_has_the_words_of_the_page_and_no_name_from_the_api(new_api, shop):
    api = await new_api(shop.agent(lambda seen: PICK if seen.input == "Pick" else REFUND))
    question, request = await api.ask("Pick"), await api.ask()
    ana = await api.sign_in()
    asks, page = [await ana.http.get(f"/requests/{each['id']}") for each in (question, request)]
    for answer, said in [
        (await ana.submit(asks, "reply"), "Nothing changed. Pick one or more"),
        (await ana.submit(page, "allow", scope="run", uses="0"), "At most this many times: "),
        (await ana.submit(page, "allow", scope="run", when="args."), "changed. Only when: "),
    ]:
        assert said in words(answer)


@pytest.mark.parametrize("status", ["", "pending", "settled"])
async def test_next_and_previous_walk_the_whole_of_a_search(new_api, shop, database_url, status):
    agent = shop.agent(lambda seen: call("refund", order_id=seen.input, amount=1))
    api = await new_api(agent, database_url=database_url)
    wanted = []
    for n in range(56):
        request = await api.ask("Stranger" if n % 25 == 1 else "Okafor")
        wanted += [] if n % 25 == 1 else [request["id"]]
        if status == "settled":
            await api.reject(request)
    wanted = wanted[::-1] if status == "settled" else wanted
    ana, search = await api.sign_in(), f"?q=okafor&status={status}"
    for at in (0, 21, 50):
        page = await ana.http.get(f"/requests/{wanted[at]}{search}")
        page = await ana.http.get(link(page, "j"))
        assert request_in(page.url) == wanted[at + 1]
        assert request_in(link(page, "k")) == wanted[at]

    if status != "settled":
        page = await ana.submit(page, "reject")
    assert request_in(link(page, "j")) == wanted[52]
    listed = await ana.http.get(link(page, "u"))
    focused = re.search(r'id="to-(\w+)" data-item autofocus', listed.text)[1]
    assert (focused, "Stranger" in listed.text) == (
        wanted[51 if status == "settled" else 52],
        False,
    )
