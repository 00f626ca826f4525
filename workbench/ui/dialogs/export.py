"""Export, showing what will be written and what was masked before anything is."""

import asyncio

from PySide6.QtWidgets import QWidget

from workbench.core.errors import InputError
from workbench.core.keys.patterns import compile_patterns
from workbench.debugger.files import export_sessions
from workbench.debugger.jobs import Job
from workbench.debugger.summaries import plural
from workbench.formats import WRITERS, Export
from workbench.store import Branch, Store
from workbench.ui.dialogs.form import Form
from workbench.ui.tasks import TaskRunner
from workbench.ui.widgets import TextEdit, label, line_edit, timer

_SUFFIXES = {"workbench": ".json", "markdown": ".md"}
_PREVIEW = 6000


class ExportForm(Form):
    def __init__(self, parent: QWidget, store: Store, tasks: TaskRunner, branch: Branch) -> None:
        super().__init__(parent, "Export", "Save as…", width=680)
        self._store, self._tasks, self._branch = store, tasks, branch
        self._made: tuple[object, Export] | None = None
        self._wanted: object = None
        self._making: asyncio.Task[None] | None = None
        self.format = self.choice("Format", list(WRITERS), "workbench")
        self.pattern = self.add("Also mask", line_edit("Also mask", "A regular expression"))
        self.masking = self.tick("Mask text that looks like a credential", checked=True)
        self.branch_only = self.tick("Only this branch, without what was edited out")
        self.summary = self.add("", label(wrap=True))
        self.preview = self.add("", TextEdit("Preview", mono=True))
        self.preview.setReadOnly(True)
        self.preview.textChanged.disconnect(self.check)
        self.preview.setMinimumHeight(240)
        self._soon = timer(self, 150, self._make)

    def _settings(self) -> tuple[str, bool, list[str], bool]:
        patterns = [self.pattern.text()] if self.pattern.text() else []
        return self.format.currentText(), self.branch_only.isChecked(), patterns, self.masking.isChecked()

    def _result(self) -> tuple[Export, str]:
        settings = self._settings()
        compile_patterns(settings[2])
        if self._made and self._made[0] == settings:
            return self._made[1], _SUFFIXES.get(settings[0], ".jsonl")
        if settings != self._wanted:
            self._wanted = settings
            self.summary.setText("Preparing…")
            self._soon.start()
        raise InputError(" ")

    def _make(self) -> None:
        self._cancel()
        self._making = self._tasks.spawn(self._export(self._settings()), "prepare the export")

    def _cancel(self) -> None:
        if self._making:
            self._making.cancel()

    async def _export(self, settings: tuple[str, bool, list[str], bool]) -> None:
        format, branch_only, patterns, masking = settings
        job, refs = Job(self._store), [self._branch.ref]
        made = await job.run(
            export_sessions, refs, format, branch_only=branch_only, redact=patterns, mask_known=masking
        )
        self._made = settings, made
        branches = 1 if branch_only or format != "workbench" else len(self._branch.session.branches())
        masked = ", ".join(f"{count} {kind}" for kind, count in made.masked.items()) or "nothing"
        self.summary.setText(
            f"{branches} branch{'es' * (branches > 1)}, {plural(len(made.data), 'byte')}. Masked: {masked}."
            + "".join(f" {note}." for note in made.notes)
        )
        self.preview.put(
            made.data[:_PREVIEW].decode(errors="ignore") + ("…" if len(made.data) > _PREVIEW else ""),
            json=format != "markdown",
        )
        self.check()

    async def prepared(self) -> tuple[Export, str] | None:
        """The export that the user saw, and its file name's ending."""
        try:
            return await self.ask(self._result)
        finally:
            self._soon.stop()
            self._cancel()
