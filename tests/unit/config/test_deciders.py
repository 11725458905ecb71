import sys

import pytest

from sayso.config import config_from, load_config
from sayso.core.errors import ConfigError


def test_deciders_are_built_with_their_options_and_the_automatic_ones_need_no_entry():
    config = config_from("""
        deciders:
          triage: {type: judge, confidence_threshold: 0.8, fallback: auto_reject}
        rules:
          - {tool: a, effect: ask, decider: triage}
          - {tool: b, effect: ask, decider: auto_approve}
    """)
    kinds = {name: type(decider).__name__ for name, decider in config.deciders.items()}
    assert kinds == {"triage": "Judge", "auto_reject": "AutoReject", "auto_approve": "AutoApprove"}
    assert config.deciders["triage"].confidence_threshold == 0.8


@pytest.mark.parametrize(
    ("entries", "start", "says"),
    [
        ("a: {type: juge}", "2: deciders.a.type", "Did you mean 'judge'?"),
        ("a: {fallback: people}", "2: deciders.a.type", "required"),
        ("a: judge", "2: deciders.a", "must be a mapping"),
        ("a:\n    type: judge\n    critera: x", "4: deciders.a.critera", "mean 'criteria'?"),
        ("a: {type: judge, effort: hihg}", "2: deciders.a.effort", "mean 'high'?"),
        ("a: {type: judge, fallback: peple}", "2: deciders.a.fallback", "mean 'people'?"),
        ("a: {type: judge, fallback: a}", "2: deciders.a.fallback", "loop: a -> a."),
        (
            "a: {type: judge, fallback: b}\n  b: {type: judge, fallback: c}\n"
            "  c: {type: judge, fallback: b}",
            "3: deciders.b.fallback",
            "loop: b -> c -> b.",
        ),
        ("people: {type: auto_approve}", "2: deciders.people", "reserved"),
        ("a: {type: webhook, url: 'u:hunter2@host'}", "2: deciders.a.url", "URL"),
        ("a: {type: python, function: 'not_here:f'}", "2: deciders.a.function", "no module"),
    ],
)
def test_a_mistake_in_a_decider_is_named_once_with_its_line(entries, start, says):
    with pytest.raises(ConfigError) as caught:
        config_from(f"deciders:\n  {entries}")
    assert str(caught.value).startswith(f"config:{start}: ")
    assert says in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_function_is_found_beside_the_config_and_imported_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "beside_config.py").write_text("def check(request): ...")
    path = tmp_path / "sayso.yaml"
    path.write_text("deciders: {own: {type: python, function: 'beside_config:check'}}")
    assert "own" in load_config(path, import_code=False).deciders
    assert "beside_config" not in sys.modules
    load_config(path)
    assert sys.modules.pop("beside_config").check
