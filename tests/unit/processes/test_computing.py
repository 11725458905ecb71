import gc
import sys

from sayso.runtime.live import computing


def settings():
    return sys.getswitchinterval(), gc.get_threshold()


async def test_a_process_of_the_users_own_keeps_its_interpreters_settings(monkeypatch):
    monkeypatch.setattr(computing, "_tuning", None)
    assert await computing.compute(settings) == settings()


async def test_saysos_own_process_is_tuned_only_while_it_computes(monkeypatch):
    monkeypatch.setattr(computing, "_tuning", None)
    before = settings()
    computing.allow_tuning()
    interval, thresholds = await computing.compute(settings)
    assert interval < before[0] and thresholds[2] > before[1][2]
    assert settings() == before
