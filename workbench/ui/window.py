"""The main window: it makes the panels and joins them to the commands."""

from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QIcon, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QWidget

from workbench.core.totals import Totals
from workbench.debugger.summaries import clip
from workbench.ui import dialogs, theme
from workbench.ui.actions import GAP, Actions
from workbench.ui.bench import Bench, Notice, Offer
from workbench.ui.chat.banners import Hint, NoticeBar
from workbench.ui.chat.composer import Composer
from workbench.ui.chat.find import FindBar
from workbench.ui.chat.row_widget import GUTTER, MARGIN
from workbench.ui.chat.transcript import Transcript
from workbench.ui.commands import debug, edit, file, help, replay, transfer, view
from workbench.ui.docks import Area, Docks
from workbench.ui.driver import Driver
from workbench.ui.panels.breakpoints import BreakpointsPanel
from workbench.ui.panels.log import LogPanel
from workbench.ui.panels.metrics import MetricsPanel
from workbench.ui.panels.request import RequestPanel
from workbench.ui.panels.sessions import SessionsPanel
from workbench.ui.panels.timeline import Timeline
from workbench.ui.panels.tools import ToolsPanel
from workbench.ui.playback import Playback
from workbench.ui.spans import SpanLabel, note
from workbench.ui.state.panel import StatePanel
from workbench.ui.state.tree import StateTree
from workbench.ui.status import StatusBar
from workbench.ui.subject import Subject
from workbench.ui.toolbars import Toolbar, Transport
from workbench.ui.widgets import IconButton, column, frame, window_title

T = TypeVar("T")
_MENUS = {"&File": file, "&Edit": edit, "&View": view, "&Debug": debug, "&Replay": replay, "&Help": help}
_LINKS = {
    "view": "view.whole",
    "source": "view.source",
    "note": "edit.note",
    "retry": "debug.continue",
    "key": "file.key",
    "model": "file.model",
    "end": "view.last",
}


class MainWindow(QMainWindow):
    def __init__(self, bench: Bench) -> None:
        self.scheme: theme.Scheme = bench.recall("theme") or "system"
        self.bench, self.driver = bench, Driver(bench)
        self.playback, self.subject = Playback(bench), Subject(bench)
        self.totals = Totals()
        with theme.applying(self.scheme):
            super().__init__()
            self.commands, self.docks = Actions(self, bench), Docks(self)
            self._make_centre()
            self._make_docks()
            self._make_menus()
        self.setWindowIcon(QIcon(str(theme.RESOURCES / "icons" / "workbench.svg")))
        self.setAcceptDrops(True)
        self.resize(1440, 900)
        self._connect()
        self.docks.restore(bench.recall("layout"))
        self.composer.setFocus()
        self._retitle()
        bench.refresh()

    def _make_centre(self) -> None:
        bench = self.bench
        self.transcript, self.composer = Transcript(bench, self._empty_words), Composer(self.driver)
        self.find_bar, self.notice = FindBar(bench, self.transcript), NoticeBar(bench, self._offers_for)
        self.hint = Hint(bench, lambda: self.state.tree.path)
        below = column(self.hint, self.notice, self.composer, margins=(GUTTER, theme.XS, MARGIN + 10, theme.M))
        self.setCentralWidget(
            frame(column(self.find_bar, self.transcript, below, spacing=0, grow=self.transcript), "canvas")
        )
        self.setStatusBar(status := StatusBar(bench))
        self.status = status

    def _make_docks(self) -> None:
        bench, left, right = self.bench, Area.LeftDockWidgetArea, Area.RightDockWidgetArea
        self.sessions, self.breakpoints = SessionsPanel(bench), BreakpointsPanel(bench)
        self.state, self.metadata = StatePanel(self.driver, "state"), StatePanel(self.driver, "metadata")
        self.request, self.metrics = RequestPanel(bench), MetricsPanel(bench)
        self.tools, self.log, self.timeline = ToolsPanel(bench), LogPanel(bench), Timeline(bench)
        self._at_step = SpanLabel()
        add = IconButton("plus", "Add breakpoint", lambda: self.commands["debug.add"].trigger())
        self.docks.add_titled("Sessions", left, 72, self.sessions)
        self.docks.add_titled("Breakpoints", left, 28, self.breakpoints, add)
        self.docks.add_tabbed(
            "State", right, 58, {"State": self.state, "Metadata": self.metadata, "Request": self.request}, self._at_step
        )
        self.docks.add_tabbed("Metrics", right, 42, {"Metrics": self.metrics, "Tools": self.tools, "Log": self.log})
        self.docks.add("Timeline", Area.BottomDockWidgetArea, 0, QWidget(), frame(column()))

    def _make_menus(self) -> None:
        commands = self.commands
        for title, menu in _MENUS.items():
            commands.add_menu(self.menuBar(), title, menu.commands(self))
        recent = QMenu("Recent", self)
        recent.aboutToShow.connect(recent.clear)
        recent.aboutToShow.connect(lambda: file.fill_recent(self, recent, files=True))
        commands.menus["File"].insertMenu(commands["file.paste"], recent)
        self.toolbar, self.transport = Toolbar(self), Transport(self)
        self.addToolBar(self.toolbar)
        self.docks.all["Timeline"].dock.setWidget(self.transport)
        past = ("view.here", "debug.fork", "debug.again", "debug.again_with", GAP, "edit.message", "edit.remove")
        commands.offer_on(self.transcript, *past, GAP, "debug.toggle", "edit.note", GAP, "edit.copy", "view.whole")
        values = (
            "edit.value",
            "edit.json",
            "edit.add",
            "edit.rename",
            "edit.delete",
            GAP,
            "edit.copy_path",
            "edit.copy_value",
        )
        commands.offer_on(self.state.tree, *values, GAP, "debug.toggle")
        commands.offer_on(self.metadata.tree, *values)
        commands.offer_on(self.sessions.list, "file.rename", "file.delete", GAP, "file.export", "file.copy_ref")
        commands.offer_on(self.breakpoints, "debug.add", "debug.edit", "debug.enable", "debug.remove")
        commands.offer_on(self.timeline, "view.play", "view.go_to", "debug.fork")
        self._recolor()

    def _connect(self) -> None:
        bench = self.bench
        bench.moved.connect(self._moved)
        bench.changed.connect(self.commands.refresh)
        bench.opened.connect(self._retitle)
        bench.stored.connect(self._retitle)
        self.transcript.acted.connect(self._follow_link)
        self.transcript.card.triggered.connect(lambda id: self.commands[id].trigger())
        self.breakpoints.doubleClicked.connect(self.commands["debug.edit"].trigger)
        self.breakpoints.selectionModel().currentChanged.connect(bench.touch)
        for panel in (self.state, self.metadata):
            panel.tree.long_edit.connect(lambda: bench.spawn(edit.edit_json(self, as_text=True), "edit a long value"))
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_system)

    @property
    def tree(self) -> StateTree:
        """The tree that the Edit menu acts on."""
        return (self.metadata if self.metadata.isVisible() else self.state).tree

    def focus_tree(self) -> StateTree:
        self.docks.bring(self.tree)
        return self.tree

    async def ask_here(self, question: Awaitable[T]) -> T:
        """Wait for a dialog about this step. If something else opens meanwhile, an answer comes back here."""
        bench = self.bench
        self.playback.stop()
        branch, at = bench.branch, None if bench.at_head else bench.cursor
        answer = await question
        if answer not in (None, []) and branch and bench.branch is not branch:
            bench.open(bench.store.open_session(branch.ref), at)
        return answer

    def _moved(self) -> None:
        bench = self.bench
        self.totals = bench.branch.totals(bench.head) if bench.branch else Totals()
        self._at_step.show_spans(
            [note(f"at step {bench.cursor:,}", "muted" if bench.at_head else "amber")] if bench.branch else []
        )

    def _retitle(self) -> None:
        branch = self.bench.branch
        parts = (
            [clip(branch.session.title or "Untitled", 60), branch.name if branch.ref != branch.session.ref else ""]
            if branch
            else []
        )
        self.setWindowTitle(window_title(" · ".join(filter(None, [*parts, "Workbench"]))))

    def _empty_words(self) -> str:
        bench = self.bench
        if bench.starting:
            return ""
        if bench.branch is None:
            return (
                "Loading the agent…"
                if self.driver.opening
                else "Start a session with New, or drop an exported conversation here."
            )
        if bench.head:
            return "No step of the kinds shown. View > Show in the chat brings them back."
        tip = "\nTry: I want to return order A-1001." if bench.launch.target == "example" else ""
        return f"Send a message to {bench.branch.session.agent or 'the agent'}.{tip}"

    def _offers_for(self, notice: Notice) -> list[Offer]:
        offers: list[Offer] = []
        if 'File "' in notice.details:
            offers.append(("Open file at line", lambda: view.show_source(self, notice.details)))
        if notice.details.count("\n") > 4:
            offers.append(("Show all", lambda: dialogs.Viewer(self, "Details", notice.details).show()))
        return offers

    def _follow_link(self, number: int, link: str) -> None:
        if link.startswith("branch:"):
            _, at, direction = link.split(":")
            self.bench.attempt(lambda: view.switch_branch(self, int(at), int(direction)))
            return
        if link in ("view", "source", "note"):
            self.bench.select(number)
        command = "file.model" if link == "retry" and not self.bench.launch.runnable else _LINKS[link]
        self.commands[command].trigger()

    def set_scheme(self, scheme: theme.Scheme) -> None:
        self.scheme = scheme
        self.bench.remember("theme", scheme)
        self._follow_system()

    def _follow_system(self) -> None:
        with theme.applying(self.scheme):
            self._recolor()

    def _recolor(self) -> None:
        for part in (self.commands, self.toolbar, self.transport):
            part.recolor()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        data = event.mimeData()
        event.setAccepted(any(url.isLocalFile() for url in data.urls()) or (data.hasText() and not data.hasUrls()))

    def dropEvent(self, event: QDropEvent) -> None:
        data = event.mimeData()
        paths = [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
        self.bench.spawn(
            transfer.open_paths(self, paths) if paths else transfer.paste(self, data.text()), "open what was dropped"
        )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Keys that no widget wanted: Escape stops a running turn, and Paste opens a conversation."""
        if event.key() == Qt.Key.Key_Escape and not self.bench.pause:
            self.commands["debug.stop"].trigger()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.transcript.card.isAncestorOf(
            self.focusWidget()
        ):
            self.commands["debug.continue"].trigger()
        elif event.matches(QKeySequence.StandardKey.Paste):
            self.commands["file.paste"].trigger()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.playback.stop()
        self.composer.save()
        self.bench.remember("layout", self.docks.saved())
        for viewer in self.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly):
            if viewer.isWindow():
                viewer.close()
        super().closeEvent(event)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.bench.touch()
        super().changeEvent(event)
