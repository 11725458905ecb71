import asyncio
from types import SimpleNamespace

import pytest

from sayso.cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """`await cli("runs", status=0)` goes through `main` in this process."""
    monkeypatch.chdir(tmp_path)

    def call_main(words):
        with pytest.raises(SystemExit) as ending:
            main(words)
        return ending.value.code

    async def cli(*words, status=0):
        code = await asyncio.to_thread(call_main, [str(word) for word in words])
        out, err = capsys.readouterr()
        assert code == status, (out, err)
        return SimpleNamespace(out=out, err=err)

    return cli
