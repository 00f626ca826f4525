"""Where a step is in the tree of calls, and how its rows show that."""

from collections.abc import Iterator

from workbench.core.steps import CallStarted, Step, ToolStarted, message_of
from workbench.debugger.summaries import clip
from workbench.store import Branch
from workbench.ui.chat.rows import Row, is_aside
from workbench.ui.segments import Segment, note


def calls_from(branch: Branch, call: int) -> Iterator[Step]:
    """The start of a call, and of each call around it, from the inside out."""
    while 0 < call < branch.length:
        started = branch.shared_step(call)
        yield started
        call = started.call


def agent_name(branch: Branch, step: Step) -> str:
    """The name of the innermost agent that a step is part of; empty for the main agent."""
    for call in calls_from(branch, step.call):
        if isinstance(call, CallStarted) and call.type == "agent":
            return call.name
    return ""


def nest(branch: Branch, rows: list[Row], step: Step, above: Step | None = None) -> None:
    """Indent a step's rows under the agents and nodes around it, and name its agent.

    A message always has the name. Another row has it only if the step shown `above` is another agent's.
    """
    around = list(calls_from(branch, step.call))
    run_by_tool = isinstance(step, CallStarted) and bool(around) and isinstance(around[0], ToolStarted)
    depth = sum(isinstance(call, CallStarted) for call in around) + run_by_tool
    for row in rows:
        row.depth = depth
    agent, first, message = agent_name(branch, step), rows[0], message_of(step)
    if not agent or (first.folds and is_aside(branch.shared_step(step.agent))):
        return
    if message and message.role == "assistant":
        first.head = [Segment(agent, "purple", bold=True), *first.head[1:]]
    elif first.look == "user":
        if step.agent:  # An agent that is handed the conversation hears from the user.
            first.head = [Segment(f"To {agent}", "blue", bold=True)]
    elif above is None or above.agent != step.agent or agent_name(branch, above) != agent:
        first.meta = [note(f"{clip(agent, 30)}   ", "purple"), *first.meta]
