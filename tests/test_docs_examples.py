"""Each python block in the README and the docs runs by itself. A block with a title is a fragment, and does not."""

import ast
import asyncio
import inspect
import sys
from pathlib import Path
from types import ModuleType

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
BLOCKS = [
    pytest.param(page, "\n" * (token.map[0] + 1) + token.content, id=f"{page.name}:{token.map[0] + 1}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8"))
    if token.type == "fence" and token.info.split()[:1] == ["python"] and "title=" not in token.info
]


def test_the_examples_are_found():
    assert any(block.id.startswith("library.md") for block in BLOCKS)


@pytest.mark.parametrize(("page", "source"), BLOCKS)
def test_an_example_runs(page, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", module := ModuleType("__main__"))
    outcome = eval(compile(source, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)
