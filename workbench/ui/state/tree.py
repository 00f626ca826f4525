"""The tree view of the state or the metadata at the cursor."""

from typing import Any

from msgspec import UNSET
from PySide6.QtCore import QModelIndex, QRect, Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QStyleOptionViewItem, QTreeView

from workbench.core.changes import Change
from workbench.core.paths import Path, format_path
from workbench.core.steps import USER, Scope, StateChanged
from workbench.core.values import EMPTY, Tree
from workbench.debugger.edits import Edit
from workbench.debugger.summaries import brief
from workbench.store.calls import parts_of, tool_start
from workbench.ui import segments, theme
from workbench.ui.driver import Driver
from workbench.ui.lines import Index, paint_empty
from workbench.ui.navigator import Navigator
from workbench.ui.notices import Notices
from workbench.ui.segments import Segment, Segments, code, note, value_segment
from workbench.ui.state.editor import StateDelegate
from workbench.ui.state.model import KEY, VALUE, StateModel, key_text, value_text
from workbench.ui.state.nodes import Node, find_matches
from workbench.ui.state.typed import fits_one_line
from workbench.ui.tasks import TaskRunner

_MOST_MARKS = 2000
_OPEN_AT_FIRST = 30


class StateTree(QTreeView):
    """`chosen`: another node is current. `long_edit`: the current value needs more than a line to edit."""

    chosen = Signal()
    long_edit = Signal()

    def __init__(self, navigator: Navigator, driver: Driver, notices: Notices, tasks: TaskRunner, scope: Scope) -> None:
        super().__init__()
        self.setObjectName(f"{scope}_tree")
        self.setAccessibleName(scope.capitalize())
        self.scope = scope
        self._navigator, self._driver, self._notices, self._tasks = navigator, driver, notices, tasks
        self.nodes = StateModel(self, self._set, self._rename)
        self.tree: Tree = EMPTY
        self._filter = ""
        self._folds: dict[tuple[Path, object], bool] = {}
        self._marks: dict[Path, tuple[StateChanged, Change | None]] = {}
        self._watched: set[str] = set()
        self._updating = False
        self.path: Path | None = None
        self.setModel(self.nodes)
        self.setItemDelegate(delegate := StateDelegate(self.nodes, self._describe))
        self.setHeaderHidden(True)
        self.setUniformRowHeights(True)
        self.setIndentation(theme.L)
        self.setExpandsOnDoubleClick(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        delegate.judged.connect(self._notices.say)
        delegate.closeEditor.connect(lambda *_: self._notices.say(""))
        self.doubleClicked.connect(self._double_clicked)
        self.expanded.connect(lambda index: self._remember_fold(index, True))
        self.collapsed.connect(lambda index: self._remember_fold(index, False))

    def _set(self, path: Path, value: Any) -> None:
        self._tasks.spawn(self._driver.edit(Edit.setting([(path, value)], self.scope)), "set a value")

    def _rename(self, path: Path, key: str) -> None:
        async def rename() -> None:
            await self._driver.edit(Edit.renaming(path, key, self.scope))
            self._navigator.refresh()
            self.choose((*path[:-1], key))

        self._tasks.spawn(rename(), "rename a key")

    @property
    def node(self) -> Node | None:
        """The current value's node; none for a range."""
        node = self.nodes.node(self.currentIndex())
        return node if node.path and node.part is None else None

    def set_filter(self, text: str) -> None:
        self._filter = text
        self.refresh(force=True)

    def refresh(self, *, force: bool = False) -> None:
        navigator, branch = self._navigator, self._navigator.branch
        tree = getattr(branch.trees(navigator.cursor), self.scope) if branch else EMPTY
        self._mark_changes()
        if force or tree is not self.tree:
            self.tree, self._updating = tree, True
            self.nodes.show(tree, find_matches(tree, self._filter))
            self._unfold(self.nodes.root)
            if self.path and (self.node is None or self.node.path != self.path):
                self._make_current(self.path)
            self._updating = False
        self.viewport().update()

    def watch(self, paths: set[str]) -> None:
        """Mark the paths that have a breakpoint."""
        if paths != self._watched:
            self._watched = paths
            self.viewport().update()

    def _mark_changes(self) -> None:
        """Mark what the step at the cursor changed; for a tool's result, all that the call did."""
        branch, cursor, self._marks = self._navigator.branch, self._navigator.cursor, {}
        if branch is None or not cursor:
            return
        here = branch.shared_step(cursor)
        started = tool_start(branch, here)
        for step in parts_of(branch, started.number, cursor, 200) if started else [here]:
            if isinstance(step, StateChanged) and step.scope == self.scope:
                for change in step.changes[:_MOST_MARKS]:
                    self._marks |= {change.path[:depth]: (step, None) for depth in range(1, len(change.path))}
                    self._marks[change.path] = step, None if change.new is UNSET else change

    def _remember_fold(self, index: QModelIndex, opened: bool) -> None:
        if not self._updating:
            self._folds[self.nodes.node(index).identity] = opened
            if opened:
                self._updating = True
                self._unfold(self.nodes.node(index))
                self._updating = False

    def _unfold(self, node: Node) -> None:
        """Open what the user had open, what leads to a match, and at first the small top-level containers."""
        children = self.nodes.children_of(node)
        for child in children:
            small = node is self.nodes.root and child.size <= _OPEN_AT_FIRST and len(children) <= 10
            wanted = bool(child.matches) or self._folds.get(child.identity, small and isinstance(child.value, dict))
            if child.size and wanted != self.isExpanded(index := self.nodes.index_of(child)):
                self.setExpanded(index, wanted)
            if child.size and wanted:
                self._unfold(child)

    def _make_current(self, path: Path) -> None:
        node = self.nodes.find(path)
        self.setCurrentIndex(self.nodes.index_of(node) if node else QModelIndex())

    def choose(self, path: Path) -> None:
        self._make_current(path)
        self.scrollTo(self.currentIndex())

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        self.viewport().update()  # The highlight is a whole row, and Qt may repaint only a cell of it.
        if not self._updating:
            self.path = node.path if (node := self.node) else None
            self.chosen.emit()

    def _describe(self, node: Node, column: int) -> tuple[Segments, Segments]:
        step, change = self._marks.get(node.path, (None, None)) if node.part is None else (None, None)
        if column == KEY:
            dot = (
                [note(" ●", "red")]
                if self._watched and not node.part and format_path(node.path) in self._watched
                else []
            )
            return [code(key_text(node), "text" if isinstance(node.name, str) else "muted"), *dot], ()
        opened = node.size and self.isExpanded(self.nodes.index_of(node))
        left = [code(value_text(node), "muted") if node.part or opened else value_segment(node.value, 100)]
        if change and change.old is not UNSET:
            left += [code(" "), Segment(brief(change.old), "muted", mono=True, strike=True)]
        shown = step and (change or not opened)
        return left, [note(f"step {step.number}", "purple" if step.by == USER else "amber")] if step and shown else ()

    def edit_value(self) -> None:
        if (node := self.node) and fits_one_line(node.value):
            self._edit_cell(node, VALUE)
        elif node:
            self.long_edit.emit()

    def edit_key(self) -> None:
        if node := self.node:
            self._edit_cell(node, KEY)

    def _edit_cell(self, node: Node, column: int) -> None:
        if self.state() != QAbstractItemView.State.EditingState:
            self.edit(self.nodes.index_of(node, column))

    def _double_clicked(self, index: QModelIndex) -> None:
        node = self.nodes.node(index)
        if node.size and (index.column() == KEY or node.part):
            self.setExpanded(index.siblingAtColumn(KEY), not self.isExpanded(index.siblingAtColumn(KEY)))
        else:
            self.edit_value()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        node, editing = self.node, self.state() == QAbstractItemView.State.EditingState
        plain = not event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.MetaModifier)
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and not editing:
            self.edit_value()
        elif node and fits_one_line(node.value) and plain and event.text().strip() and event.text().isprintable():
            self.edit_value()
            if editor := self.indexWidget(self.nodes.index_of(node, VALUE)):
                editor.event(event)
        else:
            super().keyPressEvent(event)

    def drawRow(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        if self.nodes.node(index) is self.nodes.node(self.currentIndex()):
            painter.fillRect(option.rect, theme.color("selection"))
        super().drawRow(painter, option, index)

    def drawBranches(self, painter: QPainter, rect: QRect, index: Index) -> None:
        node = self.nodes.node(index)
        if self.hasFocus() and node is self.nodes.node(self.currentIndex()):
            painter.fillRect(QRect(0, rect.top(), 2, rect.height()), theme.color("blue"))
        if node.size:
            arrow = [Segment("▾" if self.isExpanded(index) else "▸", "muted")]
            segments.paint(painter, QRect(rect.right() - 9, rect.top(), theme.L, rect.height()), arrow)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.setColumnWidth(KEY, self.viewport().width() * 45 // 100)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not (self.nodes.root.size or self._navigator.starting):
            nothing = (
                f"No {self.scope} at this step. Edit > Add value puts some here."
                if self._navigator.branch
                else "Open a session to see this."
            )
            paint_empty(self, "No key or value matches." if self._filter and self.tree else nothing)
