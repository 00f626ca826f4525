"""Before a replay's first turn: read the tape, and supply what the plan names and what an import lacks."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from workbench.core.changes import plan as plan_changes
from workbench.core.keys.masks import masked_paths
from workbench.core.paths import Path, lookup
from workbench.core.steps import USER, WORKBENCH, PromptSet, StateChanged, Step
from workbench.core.values import Tree
from workbench.debugger import forks
from workbench.debugger.replay.plan import has_prompt, has_tools
from workbench.debugger.replay.stage import Stage
from workbench.debugger.replay.stand_in import infer_tools
from workbench.debugger.replay.tape import Turn, read_tape
from workbench.store import Session

_AGENT = "from the agent"


async def open_stage(stage: Stage, recording: Session, start: int) -> None:
    stage.tape = tape = await read_tape(recording, start, stage.plan.end)
    if stage.plan.finish and stage.agent.live_model:
        tape.turns[-1].open_ended = True
        for number, later in enumerate(forks.later_messages(recording), recording.length + 1):
            tape.turns.append(Turn(number, [replace(later, number=number)], open_ended=True))
    if not tape.has_tools:
        stage.agent.inferred = infer_tools(tape.calls)
    if tape.foreign:
        stage.referee.report.lacked = list(_lacked(stage))
    await stage.loop.add_steps(_supplied(stage))


def _lacked(stage: Stage) -> Iterator[str]:
    tape, plan, agent = stage.tape, stage.plan, stage.agent
    if not tape.has_system:
        yield _lack("system prompt", {"given": plan.system_prompt is not None, _AGENT: has_prompt(agent.launch)})
    if not tape.has_tools:
        inferred = bool(agent.live_model and tape.calls)
        yield _lack("tool schemas", {_AGENT: has_tools(agent.launch), "inferred from the recorded calls": inferred})
    if not tape.has_state:
        yield _lack("state", {"given": bool(plan.state), _AGENT: bool(agent.launch.target)})


def _lack(what: str, sources: dict[str, bool]) -> str:
    """What is lacking, with the first source that supplies it."""
    return next((f"{what} ({source})" for source, supplies in sources.items() if supplies), what)


def _supplied(stage: Stage) -> Iterator[Step]:
    plan, agent, state = stage.plan, stage.agent.real, stage.loop.get_view().state
    lacks_state = stage.tape.foreign and not stage.tape.has_state
    values = {**(agent.info.context if agent and lacks_state else {}), **(state if lacks_state else {})}
    if changes := plan_changes(state, [((key,), value) for key, value in (values | (plan.state or {})).items()]):
        if not lacks_state:
            stage.edited.update((change.path, change.old) for change in changes)
        yield StateChanged(changes=changes, by=USER if plan.state else WORKBENCH, origin="edited")
    if agent and (changes := plan_changes(stage.loop.get_view().state, _unmasked(stage, agent.info.context))):
        yield StateChanged(changes=changes, by=WORKBENCH, origin="recorded")
    if plan.system_prompt is not None:
        yield PromptSet(system=plan.system_prompt, source="edit", by=USER, origin="edited")


def _unmasked(stage: Stage, context: Tree) -> Iterator[tuple[Path, Any]]:
    """What the agent starts with where the recording has only a mask, as a saved test has on another machine."""
    view = stage.loop.get_view()
    for path in masked_paths(view.state, view.masks):
        own = lookup(context, path)
        if own is not UNSET and not stage.referee.comparer.values(0, lookup(view.state, path), own, "state"):
            yield path, own
