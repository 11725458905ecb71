"""Without the ledger's key, nothing that stays in clear confirms a guess at content."""

import sqlalchemy as sa

from sayso.agents.scripted import call
from sayso.core import ids
from sayso.ledger.db import schema
from sayso.ledger.db.crypto_keys import new_key
from tests.support.markers import Marked
from tests.support.shop import REFUND

LONG = "Refund it. " * 300
OUTSIDE = {"agent": "elsewhere", "tool": "look", "arguments": {"at": "A1"}}
ALLOWED = [{"tool": "look", "effect": "allow"}]


async def test_no_id_or_reference_is_a_plain_digest_of_content(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=ALLOWED)
    request = await stack.pending(run := await stack.start(LONG))
    guess = ids.call_digest(request["agent"], None, "refund", request["arguments"])
    assert request["call_id"] != ids.call_id(run, 0, 0, guess)

    claimed = (await stack.post("/v1/requests", "backend", **OUTSIDE, claim_id="c1")).json()
    guess = ids.call_digest("elsewhere", None, "look", OUTSIDE["arguments"])
    assert claimed["id"] != f"req_{ids.digest(['backend', 'c1', guess])[:24]}"

    asking = OUTSIDE | {"tool": "drop", "join": True}
    joined = (await stack.post("/v1/requests", "backend", **asking)).json()
    guess = ids.call_digest("elsewhere", None, "drop", OUTSIDE["arguments"])
    key = ["backend", "backend", "elsewhere", None, guess, None]
    assert joined["id"] != ids.derive("req", "join", key, "")

    with stack.ledger.db.reading() as tx:
        assert ids.digest(LONG) not in tx.execute(sa.select(schema.values.c.ref)).scalars().all()


async def test_a_made_up_tool_name_is_encrypted_and_erased(sayso, shop):
    marked = Marked()
    agent = shop.agent(call(marked.words))
    stack = await sayso(agent, settings={"encryption_keys": new_key()})
    await stack.ended(run := await stack.start())
    assert marked.found_in(await stack.events(run)) == {"words"}
    assert marked.in_tables(stack.ledger) == {}

    await stack.ledger.erasure.erase(run, "sayso erase")
    with stack.ledger.db.reading() as tx:
        left = [tx.execute(table.select()).all() for table in schema.metadata.tables.values()]
    assert marked.found_in([list(row) for rows in left for row in rows]) == set()
