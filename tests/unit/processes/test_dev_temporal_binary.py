"""The search for Temporal, against fake installers. Nothing here uses the network."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sayso.core.errors import ConfigError, Unavailable
from sayso.dev import temporal_binary
from sayso.dev.temporal_binary import find_temporal

INSTALLS = """
echo "$@" >> "$0.calls"
while [ "$1" != -p ]; do shift; done
mkdir -p "$2/bin"
printf '#!/bin/sh\\n# from conda\\nexit %s\\n' "${BROKEN:-0}" > "$2/bin/temporal"
chmod +x "$2/bin/temporal"
"""


def program(path, body=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("mkdir", "chmod"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("SAYSO_TEMPORAL_BIN", raising=False)
    monkeypatch.setattr(
        temporal_binary, "_from_sdk", lambda into: program(into / "temporal-1", "# from the SDK")
    )


def test_the_setting_beats_path_which_beats_the_cache_which_beats_fetching(tmp_path, monkeypatch):
    program(tmp_path / "bin/micromamba", INSTALLS)
    cached = program(tmp_path / "cache/sayso/temporal")
    assert find_temporal() == cached
    on_path = program(tmp_path / "bin/temporal")
    assert find_temporal() == on_path
    named = program(tmp_path / "mine")
    monkeypatch.setenv("SAYSO_TEMPORAL_BIN", str(named))
    assert find_temporal() == named
    assert not (tmp_path / "bin/micromamba.calls").exists()


@pytest.mark.parametrize("name", ["missing", "bin"])
def test_a_wrong_setting_is_an_error_and_not_a_reason_to_look_elsewhere(
    tmp_path, monkeypatch, name
):
    program(tmp_path / "bin/temporal")
    monkeypatch.setenv("SAYSO_TEMPORAL_BIN", str(tmp_path / name))
    with pytest.raises(ConfigError, match=f"SAYSO_TEMPORAL_BIN is '.*{name}'"):
        find_temporal()


@pytest.mark.parametrize("tool", ["micromamba", "mamba", "conda"])
def test_conda_forge_comes_before_the_sdk_and_shows_progress(tmp_path, capsys, tool):
    program(tmp_path / "bin" / tool, INSTALLS)
    assert "from conda" in find_temporal().read_text()
    assert "--override-channels -c conda-forge" in (tmp_path / f"bin/{tool}.calls").read_text()
    out, err = capsys.readouterr()
    assert f"Fetching Temporal from conda-forge, with {tool}" in err
    assert not out


@pytest.mark.parametrize("conda", [None, "exit 1", "exit 0", "BROKEN=1" + INSTALLS])
def test_the_sdk_downloads_when_conda_is_absent_or_gives_no_working_program(tmp_path, conda):
    if conda:
        program(tmp_path / "bin/conda", conda)
    assert "from the SDK" in find_temporal().read_text()


def test_when_every_source_fails_the_error_gives_each_cause_and_the_repair(tmp_path, monkeypatch):
    def offline(into):
        raise RuntimeError("no route")

    program(tmp_path / "bin/conda", "echo channel unreachable; exit 1")
    monkeypatch.setattr(temporal_binary, "_from_sdk", offline)
    with pytest.raises(Unavailable, match=r"(?s)channel unreachable.*no route.*SAYSO_TEMPORAL_BIN"):
        find_temporal()
    assert os.listdir(tmp_path / "cache/sayso") == ["fetch.lock"]


def test_fetches_at_the_same_time_install_once(tmp_path):
    program(tmp_path / "bin/micromamba", INSTALLS)
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(lambda _: find_temporal(), range(4)))
    assert found == {tmp_path / "cache/sayso/temporal"}
    assert len((tmp_path / "bin/micromamba.calls").read_text().splitlines()) == 1


def test_what_an_interrupted_fetch_left_is_cleared_and_never_used(tmp_path):
    half = program(tmp_path / "cache/sayso/fetch-old/temporal-1", "# half")
    assert "from the SDK" in find_temporal().read_text()
    assert not half.parent.exists()


def test_an_unusable_cache_folder_is_named(tmp_path):
    Path(tmp_path / "cache").write_text("a file")
    with pytest.raises(Unavailable, match=r"Cannot keep Temporal in .*cache.*XDG_CACHE_HOME"):
        find_temporal()
