"""examples/chat, as its README tells it, in real processes and a browser."""

import asyncio
import shutil
import sys
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

from playwright.async_api import expect
from temporalio.client import Client

from tests.support.docs import EXAMPLES
from tests.support.histories import until_asleep
from tests.support.processes import Dev, Sayso
from tests.support.servers import free_port
from tests.support.uploads import png


async def test_a_customer_confirms_one_refund_and_waits_out_a_crash_for_another(browser, tmp_path):
    folder = Path(shutil.copytree(EXAMPLES / "chat", tmp_path / "chat"))
    env = {"BACKEND_PORT": free_port()}
    with ExitStack() as running:

        def start(process):
            return asyncio.to_thread(running.enter_context, process)

        dev = await start(Dev("dev", "agent.py", cwd=folder))
        env["SAYSO_TOKEN"] = dev.published["tokens"]["shop"]
        backend = await start(Sayso("backend.py", program=[sys.executable], cwd=folder, env=env))
        await asyncio.to_thread(backend.wait_for, "Uvicorn running")
        page = await browser.new_page()
        await page.goto(f"http://127.0.0.1:{env['BACKEND_PORT']}")
        lines = page.locator("#log > p:visible")

        async def say(text):
            await page.get_by_label("Message").fill(text)
            await page.get_by_role("button", name="Send").click()

        await say("My mug is broken")
        await expect(lines.last).to_contain_text("I am")
        await page.reload()
        await page.get_by_role("button", name="Confirm").click()
        await expect(lines.last).to_contain_text("Good news. Refunded 30 euros on order A1.")
        await expect(lines.nth(1)).to_have_text(
            "I am sorry about that. I will ask for a refund of 30 euros for a mug."
        )
        picture = {"name": "screen.png", "mimeType": "image/png", "buffer": png()}
        await page.get_by_label("Attach a receipt").set_input_files(picture)
        await say("The television is broken")
        await expect(lines.last).to_have_text("Our staff are looking at this.")
        await say("Any news?")
        await expect(lines.last).to_contain_text("as soon as it comes.")

        with dev.http() as http:
            (request,) = http.get("/v1/requests?status=pending").json()["items"]
        assert [file["name"] for file in request["files"]] == ["screen.png"]
        temporal = await Client.connect(dev.published["temporal_address"])
        await until_asleep(temporal.get_workflow_handle(request["run_id"]))
        await asyncio.to_thread(dev.kill)
        with (await asyncio.to_thread(dev.start)).http() as http:
            http.post(f"/v1/requests/{request['id']}/approve", json={})
        await expect(lines.last).to_contain_text(
            "B2. It should reach your account within three days."
        )
        await expect(page.locator(".assistant:visible")).to_have_count(5)
        before = await lines.all_inner_texts()
        await page.reload()
        await expect(lines).to_have_text(before)
        await page.close()

        for path, status in {"/v1/requests": 403, "/v1/%2e%2e/metrics": 404}.items():
            asking = HTTPConnection("127.0.0.1", env["BACKEND_PORT"])
            asking.request("GET", path, headers={"Cookie": "customer=max"})
            assert asking.getresponse().status == status
