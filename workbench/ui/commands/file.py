"""The File menu, with the commands that rename and delete."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMenu

from workbench.agent.launch import Launch
from workbench.core.errors import InputError
from workbench.debugger import upkeep
from workbench.debugger.jobs import Job
from workbench.debugger.summaries import clip
from workbench.store import Store
from workbench.ui import dialogs
from workbench.ui.actions import Command
from workbench.ui.commands.agents import (
    choose_model,
    choose_python,
    new_plain,
    new_session,
    open_agent,
    set_key,
    use_agent,
)
from workbench.ui.commands.transfer import export, import_sources, open_files, paste
from workbench.ui.widgets import literal

if TYPE_CHECKING:
    from workbench.ui.window import MainWindow

Standard = QKeySequence.StandardKey


def commands(w: "MainWindow") -> list[Command]:
    bench, sessions = w.bench, [w.sessions.list]

    def idle() -> bool:
        return bool(bench.branch and not bench.activity)

    def chosen() -> bool:
        return bool(bench.branch or w.sessions.chosen_key)

    return [
        Command("file.new", "New session", partial(new_session, w), [Standard.New], icon="plus"),
        Command("file.new_plain", "New session without code…", partial(new_plain, w), ["Ctrl+Shift+N"]),
        Command("file.open_agent", "New session with an agent file…", partial(open_agent, w), ["Ctrl+Shift+O"]),
        Command("file.open", "Open conversations…", partial(open_files, w), [Standard.Open], first=True),
        Command("file.paste", "Paste a conversation", partial(paste, w), ["Ctrl+Shift+V"]),
        Command("file.export", "Export…", partial(export, w), ["Ctrl+E"], lambda: bench.length),
        Command(
            "file.model", "Choose model…", partial(choose_model, w), ["Ctrl+M"], lambda: not bench.activity, first=True
        ),
        Command("file.use_agent", "Go on with an agent file…", partial(use_agent, w), enabled=idle),
        Command("file.key", "Set key…", partial(set_key, w)),
        Command("file.python", "Python interpreter…", partial(choose_python, w), enabled=lambda: not bench.activity),
        Command(
            "file.rename",
            "Rename session or branch…",
            partial(rename, w),
            ["F2", "Ctrl+R"],
            chosen,
            within=sessions,
            first=True,
        ),
        Command(
            "file.copy_ref",
            "Copy ref",
            lambda: QGuiApplication.clipboard().setText(" ".join(each.ref for each in w.sessions.targets())),
            enabled=chosen,
        ),
        Command(
            "file.delete",
            "Delete session or branch…",
            partial(delete, w),
            ["Del"],
            chosen,
            within=sessions,
        ),
        Command("file.quit", "Quit", w.close, ["Ctrl+Q"], first=True),
    ]


def fill_recent(w: "MainWindow", menu: QMenu, *, files: bool) -> None:
    for encoded in w.bench.recall("agents") or []:
        launch = Launch.decode(encoded)
        title = literal(f"New session with {clip(launch.label, 60)}")
        menu.addAction(title, partial(w.bench.attempt, partial(w.driver.new_session, launch)))
    for file in (w.bench.recall("files") or []) if files else []:
        menu.addAction(
            literal(f"Open {clip(Path(file).name, 60)}"),
            partial(w.bench.attempt, partial(import_sources, w, [Path(file)])),
        )


async def rename(w: "MainWindow") -> None:
    branch, *others = w.sessions.targets()
    key = w.sessions.chosen_key
    if others:
        raise InputError("A group is named after its file; rename the sessions in it instead")
    if branch.ref != branch.session.ref or (key and key[0] == "branch"):
        if name := await dialogs.ask_line(w, "Rename branch", branch.name):
            branch.name = name
    elif title := await dialogs.ask_line(w, "Rename session", branch.session.title):
        branch.session.title = title


async def delete(w: "MainWindow") -> None:
    bench, targets = w.bench, w.sessions.targets()
    first, count = targets[0], len(targets[0].session.branches())
    if targets[1:]:
        what = f"all {len(targets)} conversations from {first.session.info.collection}"
    elif first.ref == first.session.ref:
        what = f"“{first.session.title or 'New session'}”" + (f" with its {count} branches" if count > 1 else "")
    else:
        what = f"the branch “{first.name}”"
    if not await dialogs.confirm(
        w, "Delete", f"Delete {what}? This erases it from the database and cannot be undone.", "Delete"
    ):
        return
    roots = {target.ref for target in targets}
    for ref in [ref for ref in bench.debugger.activities if ref in roots or ref.partition(".")[0] in roots]:
        await bench.debugger.activities[ref].stop()
    was = bench.branch if bench.branch and {bench.branch.ref, bench.branch.session.ref} & roots else None
    if was:
        bench.open(None if was.session.ref in roots else was.parent or bench.store.open_session(was.session.ref))
    try:
        with w.status.working("Deleting", cancels=False):
            await Job(bench.store).run(Store.delete, *roots, finish=False)
    finally:
        if was and was.name is not None:
            bench.open(was)
    if bench.branch is None and (left := bench.store.sessions()):
        bench.open(bench.store.open_session(left[0].ref))
    await upkeep.catch_up(bench.store)
