"""Store what is new in a request."""

from collections.abc import Hashable

from msgspec.structs import replace

from workbench.conversation.gate import Point
from workbench.core.messages import Message, text_message
from workbench.core.steps import ToolFinished, now
from workbench.recorder.conversation import Conversation
from workbench.recorder.history import PROGRAM, Entry
from workbench.recorder.incoming import Incoming

_RESULT_NOTE = "The tool has run. Another result is sent to the model only: the program keeps its own."


async def take_in(conversation: Conversation, request: Incoming) -> None:
    history, thread = conversation.history, conversation.branch.thread
    history.system = request.system
    if not conversation.view.count:
        if request.link and not request.follows:
            history.base = request.links
            thread.remark(f"This continues {request.link}, whose messages only the upstream has", time=now())
        if request.system:
            one = request.system[0] if len(request.system) == 1 else text_message("system", request.prompt)
            thread.message(one, time=now())
    replied = max((index for index, message in enumerate(request.history) if message.role == "assistant"), default=-1)
    for index in range(len(history.entries), len(request.history)):
        key, message = request.keys[index], request.history[index]
        if index > replied and message.role == "tool":
            await _take_result(conversation, key, message)
        else:
            _add(conversation, key, message, history.carried.pop(key, message) if index <= replied else message)
    history.carried = {}
    _set_prompt(conversation, request)


def _add(conversation: Conversation, key: Hashable, sent: Message, seen: Message | None, seconds: float = 0) -> None:
    thread, time = conversation.branch.thread, now()
    thread.origin = "live" if seen is sent else "edited"
    if seen is None:
        thread.remark(f"Removed a {sent.role} message", time=time)
    elif seen.role == "tool":
        thread.result(seen, time=time, seconds=seconds, original=None if seen is sent else sent)
    elif seen.role == "assistant":
        thread.message(seen, time=time, by=PROGRAM, cost=0.0)
    else:
        thread.message(seen, time=time)
    thread.origin = "live"
    conversation.history.entries.append(Entry(key, sent, seen, thread.view.length - 1))


async def _take_result(conversation: Conversation, key: Hashable, sent: Message) -> None:
    """A program is not seen running its tools, so the first result is given all the time since the reply."""
    history, view = conversation.history, conversation.view
    seen = history.answers.pop(sent.tool_call_id or "", None) or history.carried.pop(key, sent)
    last = history.entries[-1] if history.entries else None
    seconds = max(0, round(now() - view.trail[last.step].time, 3)) if last and last.served else 0
    call = view.open_call(sent.tool_call_id)
    if call and seen and conversation.could_pause("after_tool", "error"):
        pending = ToolFinished(message=seen, by=call.name, seconds=seconds)
        try:
            answer = (await conversation.ask(Point("after_tool", view, call, pending), _RESULT_NOTE)).answer
        except BaseException:
            _add(conversation, key, sent, seen, seconds)
            raise
        seen = answer.message if isinstance(answer, ToolFinished) else seen
    _add(conversation, key, sent, seen, seconds)


def _set_prompt(conversation: Conversation, request: Incoming) -> None:
    view = conversation.view
    wanted = replace(view.prompt, tools=request.tools, model=request.model, options=request.stored_options)
    if view.prompt.source != "edit" and request.prompt != view.system_prompt:
        wanted = replace(wanted, system=request.prompt, source="agent")
    if step := view.prompt.step_to(wanted):
        conversation.branch.thread.add(replace(step, by=PROGRAM, time=now()))
