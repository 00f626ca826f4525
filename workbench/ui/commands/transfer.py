"""Files into the window and out of it."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QGuiApplication

from workbench.core.errors import InputError
from workbench.debugger.jobs import Job
from workbench.debugger.summaries import plural
from workbench.store.files import refuse_own_files
from workbench.ui import dialogs
from workbench.ui.bench import Notice
from workbench.ui.commands.agents import (
    launch_of,
)

if TYPE_CHECKING:
    from workbench.debugger.files import Pasted
    from workbench.ui.window import MainWindow


async def open_files(w: "MainWindow") -> None:
    await open_paths(w, [Path(file) for file in await dialogs.pick_files(w, "Open conversations", many=True)])


async def open_paths(w: "MainWindow", paths: Sequence[Path]) -> None:
    """Import files. A Python file is an agent, and runs only once the user agrees."""
    if len(paths) == 1 and paths[0].suffix == ".py":
        if await dialogs.confirm(w, "Run this agent?", f"This runs the code in {paths[0]}.", "Run it"):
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
        if path := await dialogs.ask_line(w, "Where are the messages?", about=about):
            await import_sources(w, sources, path)

    with w.status.working(f"Reading {sources[0].name}") as advance:
        job = Job(bench.store, lambda name, done, total: advance(f"Importing {name}", done, total))
        try:
            refuse_own_files(bench.store.path, (source for source in sources if isinstance(source, Path)))
            report = await job.run(import_files, sources, messages_at=messages_at)
        except InputError as error:
            bench.fail(
                error,
                *([("Say where the messages are…", locate)] if "--messages-at" in str(error) else []),
                topic="import",
            )
            return
    bench.withdraw("import")
    for source in sources:
        if isinstance(source, Path):
            bench.remember_recent("files", str(source))
    branch = bench.store.open_session(next((each for each in report.sessions if each.title), report.sessions[0]).ref)
    bench.open(branch, min(branch.notes(), default=None))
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
    branch, *others = w.sessions.targets()
    if others:
        raise InputError("Export one conversation at a time here; `workbench export` takes many")
    if made := await dialogs.ExportForm(w, w.bench, branch).prepared():
        await save_as(w, "Export", f"{file_stem(branch.session.title)}{made[1]}", made[0].data)


async def save_as(w: "MainWindow", title: str, name: str, data: bytes) -> None:
    from workbench.formats import write_atomically

    for file in await dialogs.pick_files(w, title, save_as=name):
        refuse_own_files(w.bench.store.path, [Path(file)])
        await asyncio.to_thread(write_atomically, Path(file), data)
        w.bench.say(f"Saved {file}")
