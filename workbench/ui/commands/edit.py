"""The Edit menu: the state, and the past."""

from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import UNSET
from PySide6.QtGui import QGuiApplication, QKeySequence

from workbench.core.errors import InputError
from workbench.core.messages import ToolCall
from workbench.core.paths import Path, format_path, lookup
from workbench.core.steps import MessageStep, PromptSet, Step, ToolStarted, message_of
from workbench.core.values import parse_state, to_json
from workbench.debugger import forks
from workbench.debugger.edits import Edit
from workbench.store import Branch
from workbench.store.calls import call_of
from workbench.ui import dialogs
from workbench.ui.actions import Command
from workbench.ui.reading import read_object
from workbench.ui.state.typed import as_typed

if TYPE_CHECKING:
    from workbench.ui.window import MainWindow

Standard = QKeySequence.StandardKey


def commands(w: "MainWindow") -> list[Command]:
    bench, debugger, trees, chat = w.bench, w.bench.debugger, [w.state.tree, w.metadata.tree], [w.transcript]

    def node() -> object:
        return w.tree.isVisible() and w.tree.node

    def message() -> object:
        return w.subject.message_step

    def can_undo(redo: bool) -> bool:
        return bool(bench.branch and bench.at_head and debugger.can_undo(bench.branch, redo=redo))

    return [
        Command(
            "edit.undo",
            "Undo state edit",
            lambda: debugger.undo(w.driver.branch),
            [Standard.Undo],
            partial(can_undo, False),
        ),
        Command(
            "edit.redo",
            "Redo state edit",
            lambda: debugger.undo(w.driver.branch, redo=True),
            [Standard.Redo],
            partial(can_undo, True),
        ),
        Command("edit.value", "Edit value", lambda: w.focus_tree().edit_value(), enabled=node, first=True),
        Command("edit.json", "Edit as JSON…", partial(edit_json, w), ["Ctrl+J"], lambda: bench.branch),
        Command("edit.add", "Add value…", partial(add_value, w), ["Ins", "Ctrl+I"], lambda: bench.branch),
        Command(
            "edit.rename",
            "Rename key",
            lambda: w.focus_tree().edit_key(),
            ["F2", "Ctrl+R"],
            lambda: w.tree.node and isinstance(w.tree.node.name, str),
            within=trees,
        ),
        Command(
            "edit.delete",
            "Delete value",
            lambda: _set(w, w.tree.path or (), UNSET),
            ["Del"],
            node,
            within=trees,
        ),
        Command("edit.copy_path", "Copy path", lambda: _copy(format_path(w.tree.path or ())), ["Ctrl+Shift+C"], node),
        Command(
            "edit.copy_value", "Copy value", lambda: _copy(_spelled(_value(w))), [Standard.Copy], node, within=trees
        ),
        Command(
            "edit.message",
            "Edit message or result…",
            partial(edit_message, w),
            ["F2", "Ctrl+R"],
            lambda: message() or isinstance(w.subject.step, PromptSet),
            within=chat,
            first=True,
        ),
        Command(
            "edit.remove",
            "Remove message or result",
            partial(remove_message, w),
            ["Del"],
            message,
            within=chat,
        ),
        Command("edit.prompt", "Edit system prompt…", partial(edit_prompt, w), ["Ctrl+Shift+P"], lambda: bench.length),
        Command("edit.note", "Note…", partial(edit_note, w), ["Ctrl+Shift+M"], lambda: bench.head),
        Command("edit.copy", "Copy step", partial(copy_step, w), [Standard.Copy], lambda: bench.head, within=chat),
        Command(
            "edit.find", "Find in conversation", w.find_bar.summon, [Standard.Find], lambda: bench.head, first=True
        ),
        Command("edit.find_next", "Find next", w.find_bar.find_next, ["F3", "Ctrl+G"], w.find_bar.isVisible),
        Command(
            "edit.find_previous",
            "Find previous",
            partial(w.find_bar.find_next, backwards=True),
            ["Shift+F3", "Ctrl+Shift+G"],
            w.find_bar.isVisible,
        ),
        Command("edit.search", "Search all sessions", lambda: w.docks.bring(w.sessions.filter), ["Ctrl+Shift+F"]),
    ]


def _copy(text: str) -> None:
    QGuiApplication.clipboard().setText(text)


def _spelled(value: Any) -> str:
    return to_json(value, 2) if isinstance(value, dict | list) else as_typed(value)


def _value(w: "MainWindow") -> Any:
    return w.tree.node.value if w.tree.node else w.tree.tree


async def _set(w: "MainWindow", path: Path, value: Any) -> None:
    await w.driver.saving(partial(w.driver.edit, Edit.setting([(path, value)], w.tree.scope)))


async def edit_json(w: "MainWindow", *, as_text: bool = False) -> None:
    """Edit the current node, or with none the whole tree. Long text is edited as it is, not as JSON."""
    tree = w.focus_tree()
    path, value = tree.node.path if tree.node else (), _value(w)
    plain = as_text and isinstance(value, str)

    def read(text: str) -> list[Any]:
        return [text if plain else parse_state(text) if path else read_object(text)]

    title = f"Edit {format_path(path) or f'the whole {tree.scope}'}"
    if edited := await w.ask_here(
        dialogs.ask_text(w, title, value if plain else to_json(value, 2), read, json=not plain)
    ):
        await _set(w, path, edited[0])


async def add_value(w: "MainWindow") -> None:
    tree = w.focus_tree()
    path = tree.node.path if tree.node else ()
    path = path if isinstance(_value(w), dict | list) else path[:-1]
    if added := await w.ask_here(
        dialogs.ask_new_value(w, lookup(tree.tree, path), format_path(path) or f"the {tree.scope}")
    ):
        await _set(w, (*path, added[0]), added[1])
        w.bench.refresh()
        tree.choose((*path, added[0]))


async def edit_message(w: "MainWindow") -> None:
    step = w.subject.message_step
    if step is None:
        await edit_prompt(w)
        return
    message, about = step.message, "This starts a new branch here; the original stays."

    def read(text: str, calls: list[ToolCall] | None = None) -> tuple[str, list[ToolCall] | None]:
        if not (text.strip() or calls or message.role == "tool"):
            raise InputError("A message cannot be empty; remove it instead")
        return text, calls

    if message.role == "assistant":
        question = dialogs.ask_reply(
            w, f"Edit the reply at step {step.number}", message.content, message.tool_calls, read, about
        )
    else:
        title = f"Edit the {'result' if message.result else 'message'} at step {step.number}"
        question = dialogs.ask_text(
            w, title, message.content, read, about=about, json=message.content[:1] in ("{", "[")
        )
    edited = await w.ask_here(question)
    if edited and (edited[0], edited[1] or []) != (message.content, message.tool_calls):
        await w.driver.saving(partial(w.driver.edit_message, step.number, *edited))


async def remove_message(w: "MainWindow") -> None:
    if step := w.subject.message_step:
        await w.driver.edit_message(step.number, None)


def _system_prompt(branch: Branch, at: int) -> str:
    set_at = [
        step
        for step in branch.steps(0, at, kinds=["prompt"])
        if isinstance(step, PromptSet) and step.system is not None
    ]
    first = next((message for step in branch.steps(0, at, kinds=["system"]) if (message := message_of(step))), None)
    return (set_at[-1].system if set_at else "") or (first.content if first else "")


async def edit_prompt(w: "MainWindow") -> None:
    bench = w.bench
    at = bench.selected if isinstance(w.subject.step, PromptSet) else bench.cursor
    current = _system_prompt(w.driver.branch, at)
    about = f"From step {at} on, this branch uses this prompt, whatever the agent's is."
    text = await w.ask_here(dialogs.ask_text(w, "System prompt", current, str, about=about))
    if text not in (None, current):
        await w.driver.saving(partial(w.driver.rewrite, partial(forks.edit_system_prompt, at=at, text=text or "")))


async def edit_note(w: "MainWindow") -> None:
    branch, number = w.driver.branch, w.bench.selected
    notes = branch.notes()
    about = "No model sees a note. It travels in native and Markdown exports, and a shared file opens at its first one."
    text = await dialogs.ask_text(w, f"Note on step {number}", notes.get(number, ""), str, about=about)
    if text is not None:
        await w.driver.saving(partial(branch.set_note, number, text))


def whole_text(branch: Branch, step: Step, result: MessageStep | None) -> str:
    """All that a step's row stands for, as text."""
    if isinstance(step, ToolStarted):
        call = call_of(branch, step)
        writes = [to_json(write, 2) for write in branch.steps(step.number, (result or step).number, kinds=["state"])]
        return "\n\n".join([f"{call.name}({call.arguments})", *([result.message.content] if result else []), *writes])
    if message := message_of(step):
        others = [to_json(part, 2) for part in message.parts if not hasattr(part, "text")]
        return "\n\n".join(filter(None, [message.reasoning, message.content, *others]))
    return getattr(step, "system", None) or to_json(step, 2)


def copy_step(w: "MainWindow") -> None:
    step, said = w.subject.step, w.subject.message_step
    if step:
        _copy(
            w.transcript.selected_text() or (said and said.message.content) or whole_text(w.driver.branch, step, said)
        )
