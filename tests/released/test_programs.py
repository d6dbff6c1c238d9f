"""Programs that follow the documentation of release c3dd987 still run."""

import inspect
import json
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import nx_community_dag as ncd

RELEASE_DIRECTORY = Path(__file__).parent / "c3dd987"
SIGNATURES = json.loads((RELEASE_DIRECTORY / "signatures.json").read_text(encoding="utf-8"))


def get_positional_names(parameters):
    return [name for name, kind in parameters if kind == "POSITIONAL_OR_KEYWORD"]


@pytest.mark.parametrize("name", SIGNATURES)
def test_released_calls_match_the_signature(name):
    assert name in ncd.__all__
    if (released := SIGNATURES[name]) is None:
        assert inspect.isclass(getattr(ncd, name))
        return
    signature = inspect.signature(getattr(ncd, name))
    current = [[p.name, p.kind.name] for p in signature.parameters.values()]
    positional_names = get_positional_names(released)
    assert get_positional_names(current)[: len(positional_names)] == positional_names
    assert [parameter for parameter in released if parameter not in current] == []
    signature.bind(*positional_names)


@pytest.mark.parametrize(
    ("name", "image_count"), [("quickstart", 0), ("characters", 2), ("diabetes", 2)]
)
def test_released_examples_run(name, image_count, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(RELEASE_DIRECTORY / f"{name}.py"))
    plt.close("all")
    assert capsys.readouterr().out
    assert len(list(tmp_path.glob("*.png"))) == image_count
