"""Collects `*.replay.json` files as tests. Every pytest run loads this module, so the rest is imported late."""

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from workbench.debugger.replay.suite import Suite

_SUITE = pytest.StashKey["Suite"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("workbench_agent", "The AGENT whose tools run in *.replay.json tests.")
    parser.addini("workbench_command", "The program that runs in *.replay.json tests, in place of an AGENT.", "args")
    parser.addoption("--workbench-accept", action="store_true", help="Write new results into *.replay.json tests.")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name.endswith(".replay.json") and any(
        map(parent.config.getini, ("workbench_agent", "workbench_command"))
    ):
        return ReplayFile.from_parent(parent, path=file_path)
    return None


def _suite(config: pytest.Config) -> "Suite":
    from workbench.agent.launch import Launch
    from workbench.debugger.replay.suite import Suite
    from workbench.programs import new_debugger

    if _SUITE not in config.stash:
        with chdir(config.inipath.parent if config.inipath else config.rootpath):
            command = config.getini("workbench_command")
            launch = Launch.of_program(command) if command else Launch.of(config.getini("workbench_agent"))
        config.stash[_SUITE] = Suite(launch, new_debugger)
        config.add_cleanup(config.stash[_SUITE].close)
    return config.stash[_SUITE]


class ReplayFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield ReplayItem.from_parent(self, name="replay")


class ReplayItem(pytest.Item):
    def runtest(self) -> None:
        if problems := self._problems(accept=self.config.getoption("workbench_accept")):
            pytest.fail("\n".join(problems), pytrace=False)

    def _problems(self, *, accept: bool) -> list[str]:
        from workbench.core.errors import WorkbenchError

        try:
            reports = _suite(self.config).run(self.path, accept=accept)
        except WorkbenchError as error:
            return [error.traceback + str(error)]
        failed = [report for report in reports if report.verdict not in ("same", "different" if accept else "same")]
        problems = [line for report in failed for line in report.findings()]
        problems += [report.error.traceback for report in failed if report.error and report.error.traceback]
        if any(report.verdict == "different" for report in failed):
            problems.append("If this is intended, run pytest with --workbench-accept.")
        return problems

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name
