"""The recordings in a file, stored so that a replay can branch from them."""

from dataclasses import replace
from pathlib import Path

from workbench.core.errors import FormatError
from workbench.core.recording import Recording
from workbench.debugger.files import import_files
from workbench.debugger.replay.plan import Plan
from workbench.store import Branch, Store


def recordings_in(store: Store, file: Path, plan: Plan) -> tuple[list[tuple[Branch, Plan]], list[str]]:
    """Each conversation with its plan, and what was skipped.

    A plan keeps to the file's own steps and rules, since the store may know a later copy of the conversation.
    """
    found: list[tuple[Branch, Plan]] = []

    def take(branch: Branch, read: Recording) -> None:
        found.append((branch, replace(plan, end=len(read.lineage()) - 1, ignore=[*read.ignore, *plan.ignore])))

    report = import_files(store, [file], on_import=take)
    if not found:
        raise FormatError(f"{file} holds no conversation")
    return found, [f"{each.where}: {each.why}" for each in report.skipped]
