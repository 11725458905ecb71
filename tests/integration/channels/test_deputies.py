"""How a deputy, or the new holder of a seat, hears of a request."""

from datetime import UTC, datetime, timedelta

from tests.support.channels import PEOPLE
from tests.support.payments import POLICY, task
from tests.support.stack import eventually


async def test_every_channel_tells_whoever_now_votes_in_someones_place(
    sayso, books, slack, smtp, hook
):
    channels = {"ops": slack.config(), "mail": smtp.config(), "hook": hook.config()}
    stack = await sayso(
        books.agent, people=PEOPLE, channels=channels, notify=list(channels), **POLICY
    )
    slack.http = stack.http
    run = await stack.start(task(900))
    assert '"owner": "ben"' in (await smtp.to("ben")).text
    card = await slack.post("Facts, which the agent did not supply")

    until = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    await stack.send("PUT", "/v1/me/away", "ben", json={"to": "cy", "until": until})
    mail = await smtp.to("cy", "Handed to you", "cy is asked in place of ben.")
    await hook.payload("hitl.approval.delegated", to="cy", facts={"owner": "ben"})
    await slack.post("Waiting for <@UCY>")
    assert (
        "Approved by cy (for ben)"
        in (
            await stack.http.post(mail.link, data={"action": "approve"}, follow_redirects=True)
        ).text
    )
    await stack.ended(run)

    # A request that opens meanwhile reaches the deputy with its first notice, and only once.
    request = await stack.pending(await stack.start(task(800)))
    await smtp.to("cy", text='"amount": 800')
    card = await slack.post('"amount": 800')
    await stack.post(f"/v1/requests/{request['id']}/reassign", "ben", to="dee")
    await smtp.to("dee", "Handed to you", "in place of ben")
    await eventually(lambda: "dee (for ben)" in card.text)
    await slack.click(card, "approve", "UDEE")
    await stack.ended(request["run_id"])
    assert [p["to"] for p in hook.payloads if p["event"].endswith("delegated")] == ["cy", "dee"]
