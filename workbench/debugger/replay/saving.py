"""Save as test. Both functions take the store first and return picklable data, so a Job can run them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from workbench import formats
from workbench.core.recording import FORMAT, BranchRecord, Recording
from workbench.core.steps import PromptSet, Step, ToolFinished
from workbench.debugger.keys import protect_project_keys
from workbench.debugger.replay.corrections import Correction, Folding, calls_that_run
from workbench.store import Store

SUFFIX = ".replay.json"


@dataclass(frozen=True, slots=True)
class Preview:
    """`runs` are the tools that the test will really run. Those in `recorded` get their recorded results: they have
    side effects, or only the user answered for them.
    """

    runs: list[str]
    recorded: list[str]
    corrections: list[Correction]


def _with_side_effects(steps: Sequence[Step]) -> set[str]:
    prompts = (step for step in steps if isinstance(step, PromptSet))
    return {tool.name for prompt in prompts for tool in prompt.tools or () if tool.side_effects}


def preview_test(store: Store, ref: str, keep: Collection[int] = ()) -> Preview:
    """What a test of this branch will do. `keep` names the steps of edits that are not corrections."""
    steps = list(store.open_session(ref).steps())
    spared = _with_side_effects(steps)
    results = [step for step in steps if isinstance(step, ToolFinished)]
    called = {step.message.tool_name or step.by for step in results}
    running = calls_that_run(steps, spared)
    runs = {step.message.tool_name or step.by for step in results if step.call in running}
    return Preview(sorted(runs), sorted(called - runs), Folding(steps, spared, keep).corrections)


def build_test(store: Store, ref: str, keep: Collection[int] = ()) -> bytes:
    """The file: a native export of this branch alone, with its corrections folded in and credentials masked."""
    protect_project_keys(store)
    branch = store.open_session(ref)
    steps, info = list(map(store.redactor.conceal, branch.steps())), branch.session.info
    record = BranchRecord(name="main", steps=list(Folding(steps, _with_side_effects(steps), keep).steps()))
    test = Recording(
        title=info.title, agent=info.agent, format=info.format, ignore=branch.session.ignore, branches=[record]
    )
    return formats.export([store.redactor.masked(test)], FORMAT).data
