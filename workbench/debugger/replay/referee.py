"""What happens at a difference: it is noted, and the replay stops, pauses or goes on."""

from collections.abc import Callable, Collection
from typing import Literal, TypeAlias

from workbench.conversation.gate import Decision, Point, SuspendedError
from workbench.core.errors import InputError
from workbench.debugger.gate import DebugGate
from workbench.debugger.pauses import Pause
from workbench.debugger.replay.differences import Comparer, Difference
from workbench.debugger.replay.plan import Plan
from workbench.debugger.replay.report import Report

Choice: TypeAlias = Literal["live", "recorded", "ignore"]
_EVERY: tuple[Choice, ...] = ("live", "recorded", "ignore")


class HaltedError(SuspendedError):
    """The replay ends here; its report says why."""


class Referee:
    def __init__(self, plan: Plan, gate: DebugGate, comparer: Comparer, report: Report) -> None:
        self.comparer, self.report = comparer, report
        self.choices: Collection[Choice] = ()
        self.accepts = plan.on_difference == "accept"
        self._asks = plan.on_difference == "ask" and gate.can_ask
        self._gate = gate
        self._choice: Choice | None = None
        self._noted: set[tuple[int, str]] = set()

    def note(self, difference: Difference | None) -> None:
        if difference and (place := (difference.step, difference.path)) not in self._noted:
            self._noted.add(place)
            self.report.differences.append(difference)

    def give_up(self, reason: str) -> HaltedError:
        self.report.inconclusive = reason
        return HaltedError(reason)

    async def settle(
        self,
        point: Point,
        find: Callable[[], Difference | None],
        choices: Collection[Choice] = _EVERY,
        missing: str = "",
    ) -> Choice | Decision | None:
        """None if the replay may go on as it is; otherwise what the user chose, or their answer by hand.

        `missing` says what the recording cannot supply, which makes a replay that stops here inconclusive.
        """
        while difference := find():
            if not self._asks:
                self.note(difference)
                if self.accepts and not missing:
                    return None
                raise self.give_up(missing)
            self._choice, self.choices = None, choices
            try:
                decision = await self._gate.ask(Pause(point, "difference", missing or difference.headline, difference))
            except BaseException:
                self.note(difference)
                raise
            finally:
                self.choices = ()
            choice = self._chosen()
            if choice != "ignore" and (choice or decision.answer or point.at == "after_tool"):
                self.note(difference)
                return choice or decision
        return None

    def _chosen(self) -> Choice | None:
        return self._choice

    def offered(self, choice: Choice) -> Difference:
        """The difference that the replay is paused at, if it can be resolved in this way."""
        pause = self._gate.pause
        if pause is None or not isinstance(pause.detail, Difference):
            raise InputError("The replay is not paused at a difference")
        if choice not in self.choices:
            raise InputError(f"{pause.reason}; answer by hand, or go live")
        return pause.detail

    def choose(self, choice: Choice, *, step: bool) -> None:
        self._choice = choice
        self._gate.release(step=step)
