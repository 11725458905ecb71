"""examples/typescript as its README tells it, with types from a running API's document."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from tests.support.docs import EXAMPLES, blocks, text_of
from tests.support.packages import path_with_node, typescript_example
from tests.support.processes import Dev, Sayso, environment, run_sayso
from tests.support.programs import node_bin

README = "examples/typescript/README.md"
GENERATED = ("node_modules", "dist", "sayso.d.ts", ".sayso")


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "typescript"
    shutil.copytree(EXAMPLES / "typescript", folder, ignore=shutil.ignore_patterns(*GENERATED))
    (folder / "node_modules").symlink_to(typescript_example())  # In place of `npm ci`.
    with Dev("dev", cwd=folder) as dev:
        yield dev


@pytest.fixture(scope="module")
def env(dev):
    token = dev.published["tokens"]["shop"]
    return {"SAYSO_URL": dev.url, "SAYSO_TOKEN": token, "PATH": path_with_node()}


def shell(line, dev, env):
    options = {"cwd": dev.cwd, "env": environment(env), "capture_output": True, "text": True}
    return subprocess.run(line, shell=True, timeout=120, **options)


@pytest.fixture(scope="module", autouse=True)
def built(dev, env):
    steps = [line for line in blocks(README, "sh")[1].splitlines() if line.startswith("npm run")]
    assert len(steps) == 2
    for step in steps:
        done = shell(step, dev, env)
        assert done.returncode == 0, done.stdout + done.stderr


def refunding(order, dev, env):
    return Sayso("dist/refund.js", order, 300, program=[node_bin() / "node"], cwd=dev.cwd, env=env)


def opened(http):
    (request,) = http.get("/v1/requests?status=pending&wait=50").json()["items"]
    return f"/v1/requests/{request['id']}"


def decide(verb, order, dev):
    """Run the README's command, and return what it says that the program prints."""
    command, printed = re.search(rf"\| `sayso ({verb} .*)` \| `(.*)` \|", text_of(README)).groups()
    done = run_sayso(*shlex.split(command.replace("A1", order)), cwd=dev.cwd)
    assert done.returncode == 0, done.stderr
    return printed


def test_an_edited_refund_runs_once_as_approved_though_the_program_was_restarted(dev, env):
    with dev.http() as http, refunding("A1", dev, env) as program:
        path = opened(http)
        program.kill()
        program.start()
        unfit = {"arguments": {"order_id": "A1", "amount": "oops"}}
        assert http.post(f"{path}/approve", json=unfit).status_code == 422
        printed = decide("approve", "A1", dev)
        program.wait_for(printed)
        assert program.process.wait(30) == 0
        request = http.get(path).json()
        assert (request["call_status"], request["call_result"]) == ("succeeded", printed)
        assert "Paying" in program.output
        assert program.start().process.wait(30) == 0
        assert printed in program.output and "Paying" not in program.output


def test_a_rejected_refund_does_not_run(dev, env):
    with dev.http() as http, refunding("B2", dev, env) as program:
        opened(http)
        program.wait_for(decide("reject", "B2", dev))
        assert program.process.wait(30) == 1 and "Paying" not in program.output


def test_the_generated_types_refuse_what_the_api_would(dev, env):
    wrong = [
        'const report: Schemas["Report"] = {};',
        'const request: Schemas["NewRequest"] = { agent: "support" };',
        'const code: Schemas["Problem"]["code"] = "spnet";',
        'const counter: keyof Schemas["Request"] = "announced";',
    ]
    right = [
        'const asked: Schemas["NewRequest"] = { agent: "support", question: "Which?" };',
        'const told = (notice: Schemas["RequestNotice"]): string => notice.request_id;',
    ]
    head = 'import type { components } from "./sayso.js"; type Schemas = components["schemas"];'
    (dev.cwd / "uses.ts").write_text("\n".join([head, *wrong, *right]))
    output = shell("npm run build", dev, env).stdout
    assert re.findall(r"^(\S+)\((\d+),", output, re.MULTILINE) == [
        ("uses.ts", str(line)) for line in range(2, 2 + len(wrong))
    ]


def test_the_example_is_strict_and_its_lock_names_no_registry():
    folder = EXAMPLES / "typescript"
    assert json.loads((folder / "tsconfig.json").read_text())["compilerOptions"]["strict"]
    packages = json.loads((folder / "package-lock.json").read_text())["packages"]
    assert all("integrity" in p and "resolved" not in p for name, p in packages.items() if name)
