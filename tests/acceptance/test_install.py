"""What is shipped: the checkout, the wheel and the lock files."""

import ast
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.docs import ROOT
from tests.support.processes import Dev

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run(*command, cwd=None, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = (path for path in (ROOT / "sayso").rglob("[!.]*") if path.is_file())
    wanted = {str(path.relative_to(ROOT)) for path in files if path.suffix != ".pyc"}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


def test_the_wheel_gives_a_working_demo_outside_the_checkout(wheel, tmp_path):
    home = tmp_path / "a venv"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel
    )
    # Borrows our libraries. The .pth file there that leads to the checkout is not read.
    (site,) = home.glob("lib/python*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    assert str(site) in run(python, "-c", "import sayso; print(sayso.__file__)", cwd=tmp_path)

    with Dev("demo", cwd=tmp_path, program=[home / "bin" / "sayso"]) as demo, demo.http() as http:
        demo.wait_for("'a venv/bin/sayso' reply ")
        assert http.get("/readyz").status_code == 200


@pytest.mark.parametrize(
    "name", [f"requirements{kind}.lock" for kind in ("", "-dev", "-image", "-uv")]
)
def test_a_lock_meets_pyproject_by_hash_and_names_no_address(name):
    text = (ROOT / name).read_text()
    assert "://" not in text
    pins = {}
    for entry in text.replace("\\\n", " ").splitlines():
        pinned = re.fullmatch(r"([\w.-]+)==(\S+) .*--hash=sha256:\w{64}", entry)
        assert pinned, entry
        pins[pinned[1]] = pinned[2]
    wanted = PROJECT["project"]["dependencies"]
    if "dev" in name:
        wanted = wanted + PROJECT["dependency-groups"]["dev"]
    elif "image" in name:
        wanted = wanted + PROJECT["project"]["optional-dependencies"]["otel"]
    elif "uv" in name:
        wanted = ["uv"]
    for requirement in map(Requirement, wanted):
        version = pins.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement}: run `make lock`"


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_library_that_the_package_imports_is_declared_with_a_floor():
    def with_floor(lines):
        return {canonicalize_name(Requirement(line).name) for line in lines if ">=" in line}

    always = with_floor(PROJECT["project"]["dependencies"])
    extras = {n: with_floor(x) for n, x in PROJECT["project"]["optional-dependencies"].items()}
    providers, undeclared = packages_distributions(), {}
    for path in (ROOT / "sayso").rglob("*.py"):
        declared = always | extras["testing"] if path.parent.name == "testing" else always
        if path.parent.name in ("frameworks", "stand_ins"):  # Imported only for such an agent.
            declared = declared | extras["langgraph"] | extras["openai-agents"]
        for name in set(imported_by(path)) - sys.stdlib_module_names - {"sayso"}:
            if declared.isdisjoint(map(canonicalize_name, providers.get(name, ()))):
                undeclared[name] = str(path.relative_to(ROOT))
    assert undeclared == {}


def test_a_clone_with_autocrlf_has_every_file_byte_for_byte(tmp_path):
    # Neither the developer's own Git settings nor a hook's GIT_DIR may reach these commands.
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    run("git", "init", "--bare", origin, env=env)
    git = ["git", "--git-dir", origin, "--work-tree", ROOT]
    run(*git, "add", "--all", cwd=ROOT, env=env)
    run(*git, "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m.", env=env)
    run("git", "clone", "-c", "core.autocrlf=true", origin, clone, env=env)

    names = run("git", "ls-files", "-z", cwd=clone, env=env).split("\0")
    files = [name for name in names if (clone / name).is_file()]
    assert {"Makefile", "deploy/temporal-schema.sh", "tests/replay/ledgers/0001.sql"} <= set(files)
    assert [n for n in files if (clone / n).read_bytes() != (ROOT / n).read_bytes()] == []
