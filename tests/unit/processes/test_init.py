"""What `sayso init` refuses. The tutorial's test runs what it writes."""

import pytest

from sayso.cli.commands.start.init import init
from sayso.core.errors import ConfigError


@pytest.mark.parametrize("name", ["agents.py", "sayso.yaml", "sayso.yml", "test_agents.py"])
def test_nothing_is_written_beside_a_file_of_the_same_name(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ConfigError, match=f"Nothing was written.*already has {name}"):
        init(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match=r"Cannot write to .*file/shop: Not a directory"):
        init(tmp_path / "file" / "shop")


def test_the_next_steps_can_be_pasted_for_a_folder_with_a_space(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    init(tmp_path.joinpath("my shop").relative_to(tmp_path))
    assert "  cd 'my shop'\n" in capsys.readouterr().out
    assert len(list((tmp_path / "my shop").iterdir())) == 3


def test_a_files_name_is_not_taken_for_a_folders(tmp_path):
    with pytest.raises(ConfigError, match="takes a folder"):
        init(tmp_path / "bot.py")
    assert list(tmp_path.iterdir()) == []
