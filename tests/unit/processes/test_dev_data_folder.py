import os
import stat
import tempfile

import pytest

from sayso.core.errors import ConfigError, Conflict
from sayso.dev import data_folder, project, published


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_tokens_are_private_hidden_from_git_and_read_back(tmp_path):
    folder = tmp_path / "deep" / "data"
    with data_folder.hold(folder):
        file, people = project.people_file(folder), published.People(tokens={"b": "y"})
        published.write(folder, published.Published(tokens={"a": "x"}, people_file=file), people)
    assert (mode(folder), mode(folder / "dev.json"), mode(file)) == (0o700, 0o600, 0o600)
    assert published.read_people(file) == people
    assert (folder / ".gitignore").read_text() == "*\n"
    assert published.read(folder).tokens == {"a": "x"}


def test_peoples_tokens_stay_outside_a_project_that_is_the_home_folder(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert not project.people_file(home / ".sayso").is_relative_to(home)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="Set XDG_STATE_HOME"):
        project.people_file(home / ".sayso")


def test_a_folder_has_one_holder_at_a_time(tmp_path):
    with (
        data_folder.hold(tmp_path),
        pytest.raises(Conflict, match=rf"process {os.getpid()}.*--data-dir"),
        data_folder.hold(tmp_path),
    ):
        pass
    with data_folder.hold(tmp_path):
        pass


def test_a_folder_with_other_files_is_neither_closed_off_nor_hidden(tmp_path, caplog):
    (tmp_path / "agents.py").touch()
    tmp_path.chmod(0o755)
    with data_folder.hold(tmp_path):
        assert mode(tmp_path) == 0o755
        assert not (tmp_path / ".gitignore").exists()
    assert "Do not commit dev.json" in caplog.text


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(ConfigError, match="it is a file"), data_folder.hold(tmp_path / "data"):
        pass


@pytest.mark.parametrize("text", [b"", b"{", b"[]", b"{}", b'{"tokens": 3}', b"\xff\x00\xfe"])
def test_a_damaged_token_file_counts_as_no_tokens(tmp_path, text):
    (tmp_path / "dev.json").write_bytes(text)
    assert published.read(tmp_path).tokens == {}
