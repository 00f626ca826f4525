"""The File menu: sessions, agents, models and files."""

import asyncio
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace
from PySide6.QtGui import QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMenu

from workbench.agent.launch import Launch
from workbench.core.errors import InputError
from workbench.core.steps import Failed
from workbench.debugger.jobs import Job
from workbench.debugger.summaries import clip, plural
from workbench.store import Store
from workbench.ui.actions import Command
from workbench.ui.bench import Notice
from workbench.ui.dialogs.form import confirm, pick_files
from workbench.ui.dialogs.texts import ask_line
from workbench.ui.driver import TOUR
from workbench.ui.widgets import literal

if TYPE_CHECKING:
    from workbench.debugger.files import Pasted
    from workbench.ui.window import MainWindow

Standard = QKeySequence.StandardKey


def commands(w: "MainWindow") -> list[Command]:
    bench, sessions = w.bench, [w.sessions.list]

    def idle() -> bool:
        return bool(bench.session and not bench.activity)

    def chosen() -> bool:
        return bool(bench.session or w.sessions.chosen_key)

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
    for file in (w.bench.recall("files") or []) * files:
        menu.addAction(
            literal(f"Open {clip(Path(file).name, 60)}"),
            partial(w.bench.attempt, partial(import_sources, w, [Path(file)])),
        )


async def open_example(w: "MainWindow") -> None:
    await w.driver.new_session(Launch.of("example"), messages=TOUR)
    if (session := w.bench.session) and w.bench.launch.target == "example":
        w.hint.follow(session.root_ref)


async def new_session(w: "MainWindow") -> None:
    recent = [Launch.decode(encoded) for encoded in w.bench.recall("agents") or []]
    launch = next(launch for launch in (w.bench.launch, *recent, Launch.of("example")) if launch.runnable)
    w.composer.setFocus()
    await w.driver.new_session(launch)


async def new_plain(w: "MainWindow") -> None:
    from workbench.ui.dialogs.models import ask_plain_agent

    if answer := await ask_plain_agent(w, Launch.decode(w.bench.recall("model") or "")):
        w.bench.remember("model", answer[0].encode())
        w.composer.setFocus()
        await w.driver.new_session(*answer)


def launch_of(w: "MainWindow", file: str) -> Launch:
    return replace(Launch.of(file), python=w.bench.recall("python") or "")


async def open_agent(w: "MainWindow") -> None:
    for file in await pick_files(w, "Agent file", "Python (*.py)"):
        await w.driver.new_session(launch_of(w, file))


async def use_agent(w: "MainWindow") -> None:
    for file in await w.ask_here(pick_files(w, "Agent file", "Python (*.py)")):
        await w.driver.use(launch_of(w, file))


async def choose_model(w: "MainWindow") -> None:
    from workbench.ui.dialogs.models import ask_model

    bench = w.bench
    last = Launch.decode(bench.recall("model") or "")
    start = bench.launch if bench.launch.runnable else Launch(model=last.model, options=last.options)
    if launch := await w.ask_here(ask_model(w, start)):
        if launch.model:
            bench.remember("model", Launch(model=launch.model, options=launch.options).encode())
        await (w.driver.use(launch) if bench.session else w.driver.new_session(launch))


async def set_key(w: "MainWindow") -> None:
    from workbench.agent.keys import save_key
    from workbench.ui.dialogs.models import ask_key

    bench = w.bench
    errors = [step.text for step in bench.session.latest("error") if isinstance(step, Failed)] if bench.session else []
    named = re.search(r"\b[A-Z0-9_]+_(API_KEY|AUTH_TOKEN)\b", " ".join(errors))
    provider = bench.launch.model.partition("/")[0].upper() if "/" in bench.launch.model else "OPENAI"
    if answer := await ask_key(w, named[0] if named else f"{provider}_API_KEY"):
        bench.store.db.secrets.add([answer[1]])
        kept = await asyncio.to_thread(save_key, *answer)
        bench.debugger.agents.close(idle_only=True)
        bench.say(
            f"{answer[0]} is saved in the keyring"
            if kept
            else f"There is no keyring, so {answer[0]} lasts for this run"
        )


async def choose_python(w: "MainWindow") -> None:
    from workbench.ui.dialogs.models import ask_python

    if (python := await ask_python(w, w.bench.launch.python or w.bench.recall("python") or "")) is not None:
        w.bench.remember("python", python)
        await w.driver.use_python(python)


async def open_files(w: "MainWindow") -> None:
    await open_paths(w, [Path(file) for file in await pick_files(w, "Open conversations", many=True)])


async def open_paths(w: "MainWindow", paths: Sequence[Path]) -> None:
    """Import files. A Python file is an agent, and runs only once the user agrees."""
    if len(paths) == 1 and paths[0].suffix == ".py":
        if await confirm(w, "Run this agent?", f"This runs the code in {paths[0]}.", "Run it"):
            await w.driver.new_session(launch_of(w, str(paths[0])))
    elif paths:
        await import_sources(w, [path.absolute() for path in paths])


async def paste(w: "MainWindow", text: str | None = None) -> None:
    from workbench.debugger.files import Pasted

    if not (text := text or QGuiApplication.clipboard().text()).strip():
        raise InputError("The clipboard holds no text; copy a conversation's JSON first")
    await import_sources(w, [Pasted(text.encode(errors="replace"))])


async def import_sources(w: "MainWindow", sources: Sequence["Path | Pasted"], messages_at: str | None = None) -> None:
    from workbench.debugger.files import import_files

    bench = w.bench

    async def locate() -> None:
        about = "The dotted path of the list of messages inside the file's JSON, such as data.chat."
        if path := await ask_line(w, "Where are the messages?", about=about):
            await import_sources(w, sources, path)

    with w.status.working(f"Reading {sources[0].name}") as advance:
        job = Job(bench.store, lambda name, done, total: advance(f"Importing {name}", done, total))
        try:
            report = await job.run(import_files, sources, messages_at=messages_at)
        except InputError as error:
            bench.fail(
                error, *[("Say where the messages are…", locate)] * ("--messages-at" in str(error)), topic="import"
            )
            return
    bench.withdraw("import")
    for source in sources:
        if isinstance(source, Path):
            bench.remember_recent("files", str(source))
    session = bench.store.open_session(report.sessions[0].ref)
    bench.open(session, min(session.notes(), default=None))
    bench.say(f"Imported {plural(len(report.sessions), 'conversation')} as {report.sessions[0].format}")
    if report.skipped:
        details = "\n".join(f"{skipped.where}: {skipped.why}" for skipped in report.skipped)
        bench.post(
            Notice(
                f"{plural(len(report.skipped), 'part')} could not be read; the rest is imported.",
                details,
                topic="import",
            )
        )


def file_stem(title: str) -> str:
    return re.sub(r"\W+", "-", title).strip("-").lower()[:40] or "conversation"


async def export(w: "MainWindow") -> None:
    from workbench.ui.dialogs.export import ExportForm

    session, *others = w.sessions.targets()
    if others:
        raise InputError("Export one conversation at a time here; `workbench export` takes many")
    if made := await ExportForm(w, w.bench, session).prepared():
        await save_as(w, "Export", f"{file_stem(session.title)}{made[1]}", made[0].data)


async def save_as(w: "MainWindow", title: str, name: str, data: bytes) -> None:
    from workbench.formats import write_atomically

    for file in await pick_files(w, title, save_as=name):
        if Path(file).exists() and Path(file).samefile(w.bench.store.path):
            raise InputError(f"{file} is the database itself; save to another file")
        await asyncio.to_thread(write_atomically, Path(file), data)
        w.bench.say(f"Saved {file}")


async def rename(w: "MainWindow") -> None:
    session, *others = w.sessions.targets()
    key = w.sessions.chosen_key
    attribute = "name" if session.ref != session.root_ref or (key and key[0] == "branch") else "title"
    if others:
        raise InputError("A group is named after its file; rename the sessions in it instead")
    if name := await ask_line(
        w, "Rename branch" if attribute == "name" else "Rename session", getattr(session, attribute)
    ):
        setattr(session, attribute, name)


async def delete(w: "MainWindow") -> None:
    bench, targets = w.bench, w.sessions.targets()
    first, count = targets[0], len(targets[0].branches())
    if targets[1:]:
        what = f"all {len(targets)} conversations from {first.info.collection}"
    elif first.ref == first.root_ref:
        what = f"“{first.title or 'New session'}”" + f" with its {count} branches" * (count > 1)
    else:
        what = f"the branch “{first.name}”"
    if not await confirm(
        w, "Delete", f"Delete {what}? This erases it from the database and cannot be undone.", "Delete"
    ):
        return
    roots = {target.ref for target in targets}
    for ref in [ref for ref in bench.debugger.activities if ref in roots or ref.partition(".")[0] in roots]:
        await bench.debugger.activities[ref].stop()
    was = bench.session if bench.session and {bench.session.ref, bench.session.root_ref} & roots else None
    if was:
        bench.open(None if was.root_ref in roots else was.parent or bench.store.open_session(was.root_ref))
    try:
        with w.status.working("Deleting"):
            await Job(bench.store).run(Store.delete, *roots)
    finally:
        if was and was.name is not None:
            bench.open(was)
    if bench.session is None and (left := bench.store.sessions()):
        bench.open(bench.store.open_session(left[0].ref))
