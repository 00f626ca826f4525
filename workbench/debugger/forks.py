"""Forks, and edits of the past. Nothing is overwritten: each is a new branch, and at most one step on it."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.errors import InputError
from workbench.core.history import History
from workbench.core.keys.redactor import with_typed_references
from workbench.core.messages import Message, ToolCall, with_call_ids
from workbench.core.steps import (
    MAIN,
    USER,
    MessageAdded,
    MessageStep,
    ModelReplied,
    PromptSet,
    Remark,
    Step,
    now,
)
from workbench.debugger.pauses import rewritten
from workbench.store import Session
from workbench.store.catalog import BranchInfo, owner_of
from workbench.store.figures import count_steps
from workbench.store.lineage import Kind

_MESSAGES: tuple[Kind, ...] = ("assistant", "user", "message", "tool_result")


def call_end(session: Session, at: int) -> int:
    """The step itself or, if it is the start or a write of a tool call that has a result, that result."""
    started = session.tool_start(session.shared_step(at))
    return (session.lineage.end_of(started.number) if started else None) or at


def fork(session: Session, at: int, name: str = "") -> Session:
    return session.fork(call_end(session, at), name)


def append_edit(session: Session, step: Step) -> None:
    session.append([replace(with_typed_references(step), number=session.length, time=now(), origin="edited")])


def _replace_step(session: Session, number: int, step: Step, name: str) -> Session:
    with session.transaction():
        branch = session.fork(number - 1, name)
        old = session.shared_step(number)
        append_edit(branch, replace(step, replaces=True, call=old.call, agent=old.agent))
    return branch


def _message_step(session: Session, number: int) -> MessageStep:
    step = session.step(number)
    if not isinstance(step, MessageStep):
        raise InputError(f"Step {number} is not a message")
    return step


def edit_message(session: Session, number: int, text: str, calls: Sequence[ToolCall] | None = None) -> Session:
    """Fork with other words in a message or a tool's result, or other calls in a reply."""
    step = _message_step(session, number)
    message = with_call_ids(rewritten(step.message, text, calls))
    if not message.parts:
        raise InputError("A message cannot be empty; remove it instead")
    edited: Step
    if isinstance(step, MessageAdded):
        edited = replace(step, message=message, by=USER)
    elif isinstance(step, ModelReplied):
        edited = ModelReplied(message=message, original=step.message, model=step.model, cost=0.0, by=USER)
        cut_off = any(call in step.cut_off for call in message.tool_calls)
        edited = replace(edited, masks=step.masks, finish=step.finish if cut_off else "done")
    else:
        edited = replace(step, message=message, original=step.message, cancelled=False)
    return _replace_step(session, number, edited, f"step {number} edited")


def remove_message(session: Session, number: int) -> Session:
    message = _message_step(session, number).message
    what = f"the result of {message.tool_name}" if message.role == "tool" else f"the {message.role} message"
    remark = Remark(text=f"Removed {what}", by=USER)
    return _replace_step(session, number, remark, f"step {number} removed")


def edit_system_prompt(session: Session, at: int, text: str) -> Session:
    """From this step on, the prompt of the agent that made it is this one, whatever its code says."""
    step = session.step(at)
    edit = PromptSet(system=text, source="edit", by=USER, call=step.agent, agent=step.agent)
    if isinstance(step, PromptSet):
        return _replace_step(session, at, replace(step, system=text, source="edit", by=USER), "prompt edited")
    with session.transaction():
        branch = session if call_end(session, at) == session.head else fork(session, at, "prompt edited")
        append_edit(branch, edit)
    return branch


def before(session: Session, number: int) -> Session:
    """Fork just before a reply or a tool call, so that going on makes it again."""
    step = session.step(number)
    if started := session.tool_start(step):
        return session.fork(started.number - 1, f"{started.name} rerun")
    if not isinstance(step, MessageStep) or step.message.role != "assistant":
        raise InputError(f"Step {number} is neither a reply nor a tool call")
    return session.fork(number - 1, f"step {number} regenerated")


def open_calls(session: Session) -> tuple[ToolCall, ...]:
    """The calls at the head that have no result, found without reading the whole branch."""
    return _tail(session)[0]


def is_unfinished(session: Session) -> bool:
    calls, last = _tail(session)
    return bool(calls) or (last is not None and last.role in ("user", "tool"))


def _tail(session: Session) -> tuple[tuple[ToolCall, ...], Message | None]:
    kinds: tuple[Kind, ...] = ("assistant", "user", "cleared")
    openings = (step.number for kind in kinds for step in session.latest(kind, agent=MAIN))
    history = History()
    for step in session.lineage.steps(max(openings, default=0), kinds=_MESSAGES, where="agent = 0"):
        history.take(step)
    return history.open_calls, history.last


def later_messages(session: Session) -> list[MessageStep]:
    """What the user said after the fork point and has not yet said here. Saying something else ends the list."""
    return list(_unsent(session))


def can_go_on(session: Session) -> bool:
    """Whether there is an open turn to finish, or a later message to resend."""
    return is_unfinished(session) or next(_unsent(session), None) is not None


def _unsent(session: Session) -> Iterator[MessageStep]:
    """Messages are read only as far as they are needed, and not at all where counting them settles it."""
    line = [session]
    while parent := line[-1].parent:
        line.append(parent)
    unsent: Iterator[MessageStep] = iter(())
    count = 0
    for parent, branch in pairwise(reversed(line)):
        at = branch.forked_at
        at += any(step.replaces for step in branch.steps(at + 1, at + 1))
        unsent = chain(_turns(parent, at), unsent)
        count += count_steps(parent, "user", at) - count_steps(branch, "user", at)
        if count <= 0 or not all(_is_next(said, unsent) for said in _turns(branch, at)):
            unsent, count = iter(()), 0
    return unsent


def _turns(session: Session, after: int) -> Iterator[MessageStep]:
    return (step for step in session.revealed_steps(after + 1, kinds=["user"]) if isinstance(step, MessageStep))


def _is_next(said: MessageStep, unsent: Iterator[MessageStep]) -> bool:
    waiting = next(unsent, None)
    return waiting is not None and waiting.message == said.message


class Junction(Struct, frozen=True):
    """The branches that part ways after a step, and which of them this is."""

    branches: list[BranchInfo]
    current: int


def junctions(session: Session) -> dict[int, Junction]:
    """Each step of this branch after which there is more than one way on."""
    branches = {info.id: info for info in session.branches()}
    found: dict[int, list[BranchInfo]] = {}
    for info in branches.values():
        if info.parent is not None and info.at <= branches[session.id].head:
            owner = owner_of(branches, info.parent, info.at)
            if owner == owner_of(branches, session.id, info.at):
                found.setdefault(info.at, [branches[owner]]).append(info)
    result = {}
    for at, ways in found.items():
        taken = owner_of(branches, session.id, at + 1)
        result[at] = Junction(ways, next((index for index, way in enumerate(ways) if way.id == taken), 0))
    return result
