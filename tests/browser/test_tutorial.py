"""The tutorial as it is printed, from `sayso init` to an approval in Temporal's own UI."""

import asyncio
import re
import shlex
import subprocess
import sys

from playwright.async_api import expect

from tests.support.docs import blocks, text_of
from tests.support.processes import Dev, environment, run_sayso
from tests.support.terminal import Terminal

PAGE = "docs/tutorial.md"
# The first block installs Sayso, which the tests have done.
INIT, _, DEV, SMALL, LARGE, EXPLAIN, PYTEST, DETACH, RUNS = (
    shlex.split(line) for block in blocks(PAGE, "sh")[1:] for line in block.splitlines()
)


async def test_the_tutorial(browser, tmp_path):
    shop = tmp_path / "shop"

    async def output(command, cwd=shop):
        done = await asyncio.to_thread(run_sayso, *command[1:], cwd=cwd, env={"HOME": tmp_path})
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "sayso dev agents.py" in await output(INIT, cwd=tmp_path)
    with Dev(*DEV[1:], cwd=shop) as dev:
        assert await output(SMALL) == "Refunded 15 on A1.\n"
        with Terminal(*LARGE[1:], cwd=shop) as terminal:
            assert "large-refunds" in await terminal.choose("y")
            await terminal.see("Refunded 300 on A2.")

        (shop / "sayso.yaml").write_text(*blocks(PAGE, "yaml"))
        with (shop / "test_agents.py").open("a") as tests:
            tests.write("\n\n" + "".join(blocks(PAGE, "python")))
        # Only Sayso's plugin, as in the tutorial's environment.
        env = environment({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1})
        command = [sys.executable, "-m", *PYTEST, "-p", "sayso.testing.plugin"]
        tested = await asyncio.to_thread(
            subprocess.run, command, cwd=shop, env=env, capture_output=True, text=True
        )
        assert "4 passed" in tested.stdout, tested.stdout
        dev.wait_for("Reloaded sayso.yaml")
        assert "directors" in await output(EXPLAIN)

        run = (await output(DETACH)).strip()
        with dev.http() as ana:
            assert ana.get("/v1/requests?status=pending&wait=30").json()["items"]
        (shop / "agents.py").touch()
        dev.wait_for("agents.py has changed. Restart")
        dev.kill()
        dev.start()
        await approve_in_the_ui(browser, f"http://127.0.0.1:{dev.temporal_port + 1000}", run)
        with dev.http() as ana:
            assert ana.get(f"/v1/runs/{run}?wait=30").json()["output"] == "Refunded 900 on A3."
        assert re.search(rf"{run} .*completed", await output(RUNS))


async def approve_in_the_ui(browser, url, run):
    page = await browser.new_page()
    # The UI would load a picture from its makers' site.
    await page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
    await page.goto(url)
    await page.get_by_test_id("toggle-manual-query").click()
    await page.locator("#query").fill(re.search(r"search for `(.*?)`", text_of(PAGE))[1])
    await page.locator("#query").press("Enter")
    await expect(page.get_by_role("link", name="run_")).to_have_text([run])
    await page.get_by_role("link", name=run).click()

    await page.get_by_text("User Metadata").click()
    details = page.locator("iframe").nth(1).content_frame
    signal = await details.get_by_text('"revision"').inner_text()
    await page.get_by_role("button", name="More Actions").click()
    await page.get_by_role("menuitem", name="Send a Signal").click()
    dialog = page.get_by_role("dialog")
    await dialog.get_by_role("button", name="Select a signal").click()
    await dialog.get_by_role("option", name="approve").click()
    await dialog.locator(".cm-content").fill(signal.replace("YOUR_NAME", "ben"))
    await dialog.locator(".cm-content").blur()  # It then indents the JSON, which moves the button.
    await expect(dialog.locator(".cm-line")).to_have_count(5)
    await dialog.get_by_role("button", name="Submit").click()
    await expect(dialog).to_be_hidden()
    await page.close()
