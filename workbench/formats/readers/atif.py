"""The Agent Trajectory Interchange Format: one step holds a reply, its calls and their results."""

from typing import Any

from workbench.core.builder import RecordingBuilder, Thread
from workbench.core.messages import Image, Message, Opaque, Part, Reasoning, Text, parse_call
from workbench.core.recording import Recording
from workbench.core.values import Tree
from workbench.core.wire.chat import read_tools
from workbench.formats.readers.common import matching, records, timestamp, without
from workbench.formats.readers.frameworks import cost_of, result_message, usage_of

_CONTENT = ("step_id", "source", "timestamp", "message", "reasoning_content", "tool_calls", "observation")


def conversations(data: Any) -> list[Any] | None:
    return matching(data, lambda record: str(record.get("schema_version")).startswith("ATIF-v"))


def read(item: Any) -> Recording:
    builder = RecordingBuilder(metadata=without(item["agent"], "tool_definitions"))
    _add_trajectory(builder, builder.main, item)
    return builder.finish(id=item.get("trajectory_id") or item.get("session_id") or "", agent=item["agent"]["name"])


def _add_trajectory(builder: RecordingBuilder, thread: Thread, trajectory: Tree) -> None:
    agent = trajectory["agent"]
    thread.tools(read_tools(agent.get("tool_definitions") or []))
    for step in trajectory["steps"]:
        _add_step(thread, step, agent.get("model_name") or "")
    if continued := trajectory.get("continued_trajectory_ref"):
        thread.remark(f"The run goes on in another file: {continued}")
    used = ("schema_version", "session_id", "trajectory_id", "agent", "steps", "subagent_trajectories")
    if rest := without(trajectory, *used, "continued_trajectory_ref"):
        thread.remark("Summary of the run", rest)
    for inner in trajectory.get("subagent_trajectories") or ():
        _add_trajectory(builder, builder.subagent(inner["agent"]["name"]), inner)


def _add_step(thread: Thread, step: Tree, model: str) -> None:
    time, parts, rest = timestamp(step.get("timestamp")), _parts(step.get("message")), without(step, *_CONTENT)
    calls = [
        parse_call(call["function_name"], call.get("arguments"), call.get("tool_call_id") or "", call.get("extra"))
        for call in step.get("tool_calls") or ()
    ]
    if step["source"] == "agent":
        thoughts = [Reasoning(step["reasoning_content"])] if step.get("reasoning_content") else []
        metrics = step.get("metrics") or {}
        sent, received, cached = map(metrics.get, ("prompt_tokens", "completion_tokens", "cached_tokens"))
        thread.message(
            Message("assistant", (*thoughts, *parts, *calls)),
            time=time,
            model=step.get("model_name") or model,
            usage=usage_of(sent, received, cached, (metrics.get("extra") or {}).get("reasoning_tokens")),
            cost=cost_of(metrics.get("cost_usd")),
            raw=rest or None,
        )
    elif step["source"] in ("system", "user"):
        thread.message(Message(step["source"], tuple(parts), extra=rest or None), time=time)
    else:
        thread.remark(f"A step from {step['source']}", step, time=time)
    for result in (step.get("observation") or {}).get("results") or ():
        _add_observation(thread, result, time, answers=bool(calls and thread.view.history.open_calls))


def _add_observation(thread: Thread, result: Tree, time: float, *, answers: bool) -> None:
    """What answers no call, such as a terminal's screen, reached the model as a user message."""
    parts, extra = _parts(result.get("content")), result.get("extra") or None
    for reference in result.get("subagent_trajectory_ref") or ():
        place = reference.get("trajectory_id") or reference.get("trajectory_path") or reference.get("session_id")
        thread.remark(f"A sub-agent ran: {place}", reference, time=time)
    if answers or result.get("source_call_id"):
        failed = extra and (extra.get("is_error") or extra.get("tool_result_is_error"))
        thread.result(result_message(result.get("source_call_id"), "", parts, is_error=failed, extra=extra), time=time)
    elif parts:
        thread.message(Message("user", tuple(parts), injected=True, extra=extra), time=time)


def _parts(content: Any) -> list[Part]:
    return [_part(block) for block in records(content or [])]


def _part(block: Any) -> Part:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return Text(text)
        case {"type": "image", "source": {"path": str(path)}}:
            return Image(path)
    return Opaque(block.get("type", "content"), block)
