"""The state that a program chooses to report, and the user's edits of it."""

from urllib.parse import parse_qs

from workbench.conversation.gate import Point
from workbench.core.changes import diff, plan, redo
from workbench.core.errors import InputError, StateError
from workbench.core.steps import ModelReplied, StateChanged, now
from workbench.core.values import Tree, encode, parse_state
from workbench.debugger.pauses import Pause
from workbench.recorder.client import Client
from workbench.recorder.conversation import Conversation
from workbench.recorder.conversations import Conversations
from workbench.recorder.history import PROGRAM

_NOTE = "The program has reported its state, and waits. A reply that you write answers its next request."


async def serve_state(conversations: Conversations, client: Client) -> None:
    """POST reports the whole state. GET gives it back with the user's edits."""
    if client.method not in ("GET", "POST"):
        await client.refuse(405, "POST the state to report it, and GET it to read the edits")
        return
    try:
        state = _read(client.body) if client.method == "POST" else None
        name = parse_qs(client.query).get("id", [""])[0]
        conversation = _choose(conversations, name)
    except InputError as error:
        await client.refuse(400, str(error))
        return
    conversation.branch.catch_up()
    if state is None:
        conversation.reported = conversation.view.state
        await client.respond(200, encode(conversation.reported))
    else:
        await _report(conversation, state, name)
        await client.respond(200, b"{}")


def _read(body: bytes) -> Tree:
    state = parse_state(body)
    if not isinstance(state, dict):
        raise InputError("The state must be a JSON object")
    return state


def _choose(conversations: Conversations, name: str) -> Conversation:
    if not name:
        conversations.latest = conversations.latest or conversations.open()
        return conversations.latest
    if conversation := conversations.named(name):
        return conversation
    raise InputError(f"No reply or tool call has the id {name!r}")


async def _report(conversation: Conversation, state: Tree, name: str) -> None:
    """Only what the program changed is applied, so an edit that it has not read yet stands."""
    view = conversation.view
    try:
        changes = redo(view.state, diff(conversation.reported, state))
    except StateError:
        changes = plan(view.state, [((), state)])
    conversation.reported = state
    if not changes:
        return
    tools = {call.name for call in filter(None, [view.open_call(name)])} or {call.name for call in view.open_calls}
    step = StateChanged(changes=changes, by=tools.pop() if len(tools) == 1 else PROGRAM, time=now())
    conversation.branch.thread.add(step)
    conversation.save()
    if not conversation.working:  # Otherwise the request in hand meets the breakpoint, at its next gate.
        await _watch(conversation, step)


async def _watch(conversation: Conversation, step: StateChanged) -> None:
    gate, point = conversation.gate, Point("before_model", conversation.view)
    gate.seen = point.view.length
    watching = [each for each in gate.breakpoints.all if each.when == "state"] if gate.breakpoints else []
    if gate.can_ask and (met := next((each for each in watching if each.meets(point, [step])), None)):
        async with conversation.turn():
            answer = (await gate.ask(Pause(point, "breakpoint", f"{met.condition or met.title}\n{_NOTE}"))).answer
            conversation.next_answer = answer if isinstance(answer, ModelReplied) else None
