"""A conversation coming into a loop from elsewhere, and going out of one."""

from collections.abc import Mapping
from typing import Any

import msgspec

from workbench.conversation.context import Tally, as_updates
from workbench.conversation.history import add_plainly
from workbench.conversation.journal import Journal
from workbench.conversation.reports import InitialConversation
from workbench.core.calls import moved
from workbench.core.changes import plan
from workbench.core.errors import FormatError, InputError
from workbench.core.messages import as_message, with_call_ids
from workbench.core.recording import BranchRecord, Recording, read_native, write_native
from workbench.core.steps import WORKBENCH, Cleared, Remark, Scope, Started, StateChanged

_SCOPES: tuple[Scope, ...] = ("state", "metadata")
_COUNTED = "Counted by the program, beside the messages and calls above"


def export(journal: Journal, tally: Tally, agent: str) -> str:
    steps = list(map(journal.redactor.conceal, journal.view.steps()))
    if isinstance(opening := steps[0], Started):  # Only an ordinary dict is left out when it is empty.
        steps[0] = msgspec.structs.replace(opening, state=dict(opening.state), metadata=dict(opening.metadata))
    if tally.messages or tally.tool_calls:
        counts = {"messages": tally.messages, "tool_calls": tally.tool_calls}
        steps.append(Remark(number=len(steps), text=_COUNTED, data=counts, by=WORKBENCH))
    branch = BranchRecord(name="main", steps=steps)
    return write_native([Recording(id=journal.session_id, agent=agent, branches=[branch])]).decode()


async def take_import(journal: Journal, tally: Tally, data: str | bytes | Mapping[str, Any]) -> None:
    """A new loop becomes the export; one that has steps already is reset and goes on with the export's."""
    recordings = read_native(data)
    if len(recordings) != 1:
        raise FormatError(f"This export holds {len(recordings)} conversations, and a loop takes one")
    opening, *steps = recordings[0].lineage() or [Started()]
    counts = 0, 0
    match steps[-1:]:
        case [Remark(text=text, data={"messages": int(messages), "tool_calls": int(calls)})] if text == _COUNTED:
            counts, steps = (messages, calls), steps[:-1]
    async with journal.change():
        if not journal.committed:
            journal.reopen([opening])
        else:
            journal.add(Cleared(reset=True, by=WORKBENCH))
            for scope in _SCOPES:
                if changes := plan(getattr(journal.view, scope), [((), getattr(opening, scope))]):
                    journal.add(StateChanged(changes=changes, scope=scope, by=WORKBENCH, origin="imported"))
        numbers = {step.number: number for number, step in enumerate(steps, journal.view.length)}
        for step in steps:
            journal.add(moved(step, numbers))
    tally.messages, tally.tool_calls = counts
    if journal.ledger is None and recordings[0].id:
        journal.session_id = recordings[0].id


async def take_initial(journal: Journal, initial: object) -> None:
    """Take what `on_conversation_started` returned, unless the conversation already has messages of its own."""
    if isinstance(initial, Mapping):
        if unknown := initial.keys() - InitialConversation.__dataclass_fields__.keys():
            raise InputError(
                f"on_conversation_started returns initial_messages and initial_state, not {min(unknown)!r}"
            )
        initial = InitialConversation(**initial)
    if not isinstance(initial, InitialConversation) or journal.view.history.count:
        return
    messages = [with_call_ids(as_message(message)) for message in initial.initial_messages or ()]
    async with journal.change(quiet=True):
        view = journal.view
        changes = plan(view.state, as_updates(initial.initial_state or {}))
        if changes:
            step = StateChanged(changes=changes, by="on_conversation_started")
            if journal.committed:
                journal.add(step)
            else:
                journal.reopen([msgspec.structs.replace(view.trail[0], state=view.after(step).state)])
        for message in messages:
            add_plainly(journal, message)
