#!/bin/sh
# Makes the virtual environment $1 with $PYTHON, or else with the first Python 3.11+ on PATH.
set -eu

is_recent() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

choose() {
    if [ -n "${PYTHON:-}" ]; then
        set -- "$PYTHON"
    else
        set -- python3 python3.13 python3.12 python3.11 python3.14 python
    fi
    for python in "$@"; do
        if is_recent "$python"; then return; fi
    done
    found=$("$1" --version 2>&1) || found="not installed"
    echo "Sayso needs Python 3.11 or later, and $1 is $found." >&2
    echo "Install a newer one, or name it: make demo PYTHON=/path/to/python3.11" >&2
    exit 1
}

if [ -z "${PYTHON:-}" ] && is_recent "$1/bin/python" && [ -x "$1/bin/pip" ]; then
    exit 0
fi
choose
if ! "$python" -m venv "$1"; then
    echo "$python could not make $1. On Debian or Ubuntu: sudo apt-get install python3-venv" >&2
    exit 1
fi
