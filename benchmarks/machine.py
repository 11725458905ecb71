"""What the figures were measured on."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.lab import ROOT
from sayso.dev.temporal_binary import find_temporal

_LIBRARIES = (
    *("sayso", "temporalio", "pydantic-ai-slim", "langgraph", "langgraph-checkpoint-sqlite"),
    *("fastapi", "uvicorn", "sqlalchemy"),
)


def describe() -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = psutil.virtual_memory().total / 2**30
    return {
        "Hardware": f"{cores} cores of {_processor()}, {memory:.0f} GiB",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Temporal": _output(str(find_temporal()), "--version"),
        "Libraries": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
        "Commit": _output("git", "describe", "--always", "--dirty"),
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _output(*command: str) -> str:
    try:
        return subprocess.check_output(command, cwd=ROOT, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
