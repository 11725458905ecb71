"""The model learns of an edit, whichever part of an answer its client shows."""

import asyncio

import pytest

from tests.support.mcp_gateway import LEGACY, MODERN, both_generations, error_of, held, text_of

NOTE = 'A reviewer edited this call. Its arguments became: {"amount": 30}'
CLOSED = {"type": "object", "properties": {"paid": {"type": "integer"}}, "required": ["paid"]}
CLOSED |= {"additionalProperties": False}
OBJECT = {"type": "object"}
OUTPUT_SCHEMAS = {
    "none": None,
    "open": OBJECT,
    "closed": CLOSED,
    "unevaluated": OBJECT | {"properties": {"paid": {}}, "unevaluatedProperties": False},
    "by reference": OBJECT | {"$ref": "#/$defs/Paid", "$defs": {"Paid": CLOSED}},
    "with an id": OBJECT
    | {"$id": "urn:paid", "allOf": [{"$ref": "#/$defs/Paid"}], "$defs": {"Paid": CLOSED}},
    "draft 7": OBJECT
    | {"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/Paid"}
    | {"definitions": {"Paid": CLOSED}},
    "union": OBJECT | {"oneOf": [CLOSED, {"required": ["refused"]}]},
    "counted": OBJECT | {"maxProperties": 1, "propertyNames": {"enum": ["paid"]}},
}


async def edited(scene, client, result, schema=None):
    """Have the bare server give `result` for a call that is edited from 300 to 30."""
    listed = {"name": "refund", "inputSchema": OBJECT}
    await client.call_tool("learn", listed | ({"outputSchema": schema} if schema else {}))
    await client.list_tools()
    meta = {"bare/answer": {"result": {"resultType": "complete", **result}}}
    call = asyncio.create_task(client.call_tool("refund", {"amount": 300}, meta=meta))
    await scene.approve(arguments={"amount": 30})
    return await call


@both_generations
async def test_an_sdk_servers_closed_result_carries_the_note_only_after_an_edit(scene, bank, mode):
    async with scene.client(mode) as client:
        call = await held(client, "refund", {"amount": 300})
        await scene.approve(arguments={"amount": 30})
        result = await call
        assert result.structured_content == {"sayso_note": NOTE, "refunded": 30}
        assert result.content[-1].text == NOTE

        call = await held(client, "refund", {"amount": 5})
        await scene.approve()
        assert (await call).structured_content == {"refunded": 5}


@pytest.mark.parametrize("name", OUTPUT_SCHEMAS)
async def test_the_noted_result_fits_the_output_schema_that_the_client_checks(scene, name):
    await scene.start()
    async with scene.client(LEGACY) as client:
        result = {"content": [], "structuredContent": {"paid": 30}}
        result = await edited(scene, client, result, OUTPUT_SCHEMAS[name])
    assert result.structured_content == {"sayso_note": NOTE, "paid": 30}
    assert text_of(result) == f'{{"paid": 30}}\n{NOTE}'


@pytest.mark.parametrize("name", ["closed", "by reference", "with an id", "draft 7", "union"])
async def test_a_listed_output_schema_still_tells_a_right_result_from_a_wrong_one(scene, name):
    def giving(structured):
        result = {"content": [], "structuredContent": structured}
        return client.call_tool("echo", {}, meta={"bare/answer": {"result": result}})

    await scene.start()
    async with scene.client(LEGACY) as client:
        listed = {"name": "echo", "inputSchema": OBJECT, "outputSchema": OUTPUT_SCHEMAS[name]}
        await client.call_tool("learn", listed)
        await client.list_tools()
        assert (await giving({"paid": 1})).structured_content == {"paid": 1}
        with pytest.raises(RuntimeError, match="Invalid structured content"):
            await giving({"paid": 1, "more": 2})


async def test_a_structured_result_that_is_no_object_is_wrapped(scene):
    await scene.start()
    async with scene.client(MODERN) as client:
        result = {"content": [], "structuredContent": [30]}
        result = await edited(scene, client, result, {"type": "array"})
    assert result.structured_content == {"sayso_note": NOTE, "result": [30]}


async def test_a_failed_result_without_content_carries_the_note(scene):
    await scene.start()
    async with scene.client(LEGACY) as client:
        result = await edited(scene, client, {"isError": True, "structuredContent": {"code": 7}})
    assert result.is_error
    assert result.structured_content == {"sayso_note": NOTE, "code": 7}
    assert result.content[-1].text == NOTE


async def test_the_servers_error_and_its_crash_carry_the_note(scene):
    await scene.start()
    async with scene.client() as client:
        meta = {"bare/answer": {"error": {"code": -32603, "message": "No funds"}}}
        call = asyncio.create_task(client.call_tool("pay", {"amount": 300}, meta=meta))
        await scene.approve(arguments={"amount": 30})
        assert (await error_of(call)).message == f"No funds\n{NOTE}"

        call = asyncio.create_task(client.call_tool("pay", {"amount": 300}, meta={"bare/crash": 1}))
        await scene.approve(arguments={"amount": 30})
        assert (await error_of(call)).message.endswith(f"may have had its effect.\n{NOTE}")
