"""The code in the README, the guides and the examples runs as written."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT_DIRECTORY = Path(__file__).parents[1]
EXAMPLE_DIRECTORY = ROOT_DIRECTORY / "docs" / "examples"
# Blocks that need another project's package are fenced as python3.
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
BLOCKS_BY_PAGE = {
    page.name: blocks
    for page in [ROOT_DIRECTORY / "README.md", *sorted(ROOT_DIRECTORY.glob("docs/*.md"))]
    if (blocks := PYTHON_BLOCK.findall(page.read_text(encoding="utf-8")))
}


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def run_example(name, capsys):
    runpy.run_path(str(EXAMPLE_DIRECTORY / f"{name}.py"))
    return capsys.readouterr().out


@pytest.mark.parametrize("page", BLOCKS_BY_PAGE)
def test_the_python_blocks_of_a_page_run_in_order(page):
    namespace = {}
    for block in BLOCKS_BY_PAGE[page]:
        exec(compile(block, page, "exec"), namespace)
    assert namespace.keys() & {"ncd", "nx"}


def test_the_readmes_calls_find_several_communities_and_an_edge():
    namespace = {}
    exec(BLOCKS_BY_PAGE["README.md"][0], namespace)
    assert 1 < len(namespace["blocks"]) < 20
    assert 1 < len(namespace["parts"]) < 20
    assert namespace["dag"]["bmi"]["target"]["pvalue"] < 0.05


def test_the_quickstart_does_both_jobs(capsys):
    output = run_example("quickstart", capsys)
    assert "2 blocks" in output
    assert "bmi -> progression" in output


@pytest.mark.parametrize("name", ["characters", "penguins"])
def test_a_worked_example_produces_what_its_page_shows(name, capsys, tmp_path):
    page = (EXAMPLE_DIRECTORY / f"{name}.md").read_text(encoding="utf-8")
    assert f"```text\n{run_example(name, capsys).splitlines()[0]}\n" in page
    assert {path.name for path in tmp_path.glob("*.png")} == set(re.findall(r"\w+\.png", page))
