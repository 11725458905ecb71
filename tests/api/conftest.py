"""Tests of the API and the inbox that need no workflow. See tests/support/ledger_api.py."""

import uuid

import pytest

from tests.support.ledger_api import LedgerApi
from tests.support.shop import REFUND


@pytest.fixture
async def new_api(tmp_path, shop):
    """`api = await new_api(*agents, rules=[...])`, with any other keys of sayso.yaml.

    The default agent wants to refund 300. Afterwards the audit chain must hold.

        api = await new_api(rules=[{"tool": "refund", "effect": "ask", "approvers": ["finance"]}])
        request = await api.ask(by="dee")
        assert (await api.approve(request, "ben")).json()["status"] == "approved"
        cy = await api.sign_in("cy")
        assert "Approved by ben" in words(await cy.http.get(f"/requests/{request['id']}"))
    """
    opened = []

    async def new_api(*agents, database_url=None, **config):
        folder, agents = tmp_path / uuid.uuid4().hex[:6], agents or [shop.agent(REFUND)]
        opened.append(api := LedgerApi(folder, agents, config, database_url))
        await api.open()
        return api

    yield new_api
    try:
        assert [fault for api in opened if not api.is_tampered for fault in api.faults()] == []
    finally:
        for api in opened:
            await api.close()


@pytest.fixture
async def api(new_api):
    """With the default agent and config."""
    return await new_api()
