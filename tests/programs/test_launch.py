"""Telling another framework's agent from a native one, without running it."""

import pytest

from tests.support.terminal import cli
from workbench import InputError
from workbench.agent.launch import Launch


@pytest.mark.parametrize(
    ("files", "is_program"),
    [
        ({"app.py": "from langchain.agents import create_agent"}, True),
        ({"app.py": "from graphs.main import agent", "graphs/main.py": "import langgraph.graph"}, True),
        ({"app.py": "from workbench import create_agent\nimport langchain_core"}, False),
        ({"app.py": "from agents import shop", "agents.py": "from workbench import create_agent"}, False),
        ({"app.py": "from agents_of_ours import agent"}, False),
        ({"app.py": "def ("}, False),
    ],
)
def test_a_file_is_a_program_by_what_it_imports(tmp_path, files, is_program):
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    assert Launch.of(str(tmp_path / "app.py")).is_program == is_program


def test_a_langgraph_json_names_its_graphs(tmp_path):
    (config := tmp_path / "langgraph.json").write_text('{"graphs": {"a": "./a.py:one", "b": {"path": "pkg.b:two"}}}')
    assert [Launch.of(f"{config}{name}").target for name in ("", ":b")] == [f"{tmp_path / 'a.py'}:one", "pkg.b:two"]
    with pytest.raises(InputError, match="no graph called 'c'"):
        Launch.of(f"{config}:c")


@pytest.mark.parametrize("own", [[], ["open"], ["--db", "a.db"], ["--api-base", "http://127.0.0.1:1"]])
def test_what_follows_two_dashes_is_the_program_for_the_window(monkeypatch, tmp_path, own):
    opened = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("workbench.ui.start.start", lambda _, opening: opened.append(opening.launch))
    assert cli(*own, "--", "python", "-m", "shop", "run", "--json").code == 0
    assert [(each.is_program, each.command) for each in opened] == [(True, ("python", "-m", "shop", "run", "--json"))]
