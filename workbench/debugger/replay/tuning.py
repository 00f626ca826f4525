"""Trying a new system prompt on a recorded conversation, each turn from its recorded history."""

from dataclasses import dataclass, replace
from typing import Any

from workbench.core.messages import ToolCall
from workbench.debugger import forks
from workbench.debugger.debugger import Debugger
from workbench.debugger.replay.cassette import read_cassette
from workbench.debugger.replay.plan import Plan, check_plan
from workbench.debugger.replay.report import Report, total_cost
from workbench.debugger.summaries import plural
from workbench.store import Branch


@dataclass(frozen=True, slots=True)
class Tuning:
    """`turns` has a report for each turn that was tried, on a branch of its own. `report` sums them up."""

    report: Report
    turns: list[Report]
    recorded_calls: list[ToolCall]

    def _changed(self, *paths: str) -> str:
        count = sum(any(each.path.split(".")[0] in paths for each in turn.differences) for turn in self.turns)
        unknown = not self.turns or any(turn.inconclusive or turn.error for turn in self.turns)
        if count:
            return f"changed in {count} of {plural(len(self.turns), 'turn')}"
        return "unknown" if unknown else "same"

    @property
    def columns(self) -> dict[str, str]:
        return {
            "tools": self._changed("tool_calls"),
            "arguments": self._changed("args"),
            "answers": self._changed("content"),
        }

    def as_json(self) -> dict[str, Any]:
        sequences = {"recorded_tool_sequence": self.recorded_calls, "tool_sequence": self.report.calls}
        names = {key: [call.name for call in calls] for key, calls in sequences.items()}
        return self.report.as_json() | self.columns | names | {"turns": [turn.ref for turn in self.turns]}


async def tune(debugger: Debugger, recording: Branch, plan: Plan) -> Tuning:
    """An inconclusive turn does not stop the later ones; an error or the end of the budget does."""
    check_plan(plan, recording)
    cassette = await read_cassette(recording, forks.call_end(recording, max(plan.start - 1, 0)) + 1, plan.end)
    answered = [turn for turn in cassette.turns if turn.replies] or cassette.turns
    turns: list[Report] = []
    untried = ""
    for number, turn in enumerate(answered, 1):
        if untried := plan.refusal():
            break
        one = replace(plan, start=turn.first, turns=1, on_difference="stop", name=f"new prompt, turn {number}")
        turns.append(await debugger.replay(recording, one).run())
        if turns[-1].error:
            break
    recorded = [call for turn in answered for reply in turn.replies for call in reply.step.message.tool_calls]
    return Tuning(_summed(recording.ref, turns, untried), turns, recorded)


def _summed(recording: str, turns: list[Report], untried: str) -> Report:
    if not turns:
        return Report(recording, recording, inconclusive=untried)
    return replace(
        turns[-1],
        ref=next((turn for turn in turns if not turn.same), turns[-1]).ref,
        differences=[difference for turn in turns for difference in turn.differences],
        inconclusive="; ".join(dict.fromkeys(filter(None, [*(turn.inconclusive for turn in turns), untried]))),
        cost=total_cost(turns),
        live_replies=sum(turn.live_replies for turn in turns),
        live_calls=sum(turn.live_calls for turn in turns),
        calls=[call for turn in turns for call in turn.calls],
    )
