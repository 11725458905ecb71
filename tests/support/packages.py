"""Installs pinned packages into `.tools`, once for each version of their manifests."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from functools import cache

from tests.support.docs import EXAMPLES
from tests.support.programs import TOOLS, MissingProgram, node_bin


@cache
def typescript_example():
    """The `node_modules` of examples/typescript."""
    return npm_installed("typescript-example", EXAMPLES / "typescript") / "node_modules"


@cache
def chat_clients():
    """The folder whose `node_modules` has the AI SDK, in two versions, and AG-UI's client."""
    return npm_installed("chat-clients", EXAMPLES.parent / "tests" / "chat-clients")


def path_with_node():
    return f"{node_bin()}{os.pathsep}{os.environ['PATH']}"


def npm_installed(name, project):
    manifests = [project / "package-lock.json", project / "package.json"]
    npm = [node_bin() / "npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"]
    return installed(name, manifests, [npm], PATH=path_with_node())


def installed(name, manifests, commands, **env):
    """Run the commands in a folder that holds copies of the manifests, and return the folder."""
    pinned = hashlib.sha256(b"".join(path.read_bytes() for path in manifests)).hexdigest()
    folder = TOOLS / name
    stamp = folder / ".pinned"
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == pinned:
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for manifest in manifests:
            shutil.copy(manifest, folder)
        for command in commands:
            done = subprocess.run(
                command, cwd=folder, env=os.environ | env, capture_output=True, text=True
            )
            if done.returncode:
                output = (done.stdout + done.stderr).strip()[-800:]
                raise MissingProgram(f"The tests need {name}, and installing it failed:\n{output}")
        stamp.write_text(pinned)
    return folder


if __name__ == "__main__":
    typescript_example()
    chat_clients()
