"""The debugger's gate: breakpoints, stepping, and asking before a tool has an effect."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace

from msgspec import Struct

from workbench.conversation.gate import Decision, Point, SuspendedError
from workbench.conversation.masked import mask_in_request
from workbench.core.errors import ConfirmationNeededError
from workbench.core.view import View
from workbench.debugger.breakpoints import Breakpoints
from workbench.debugger.pauses import Cause, Pause


class Permissions(Struct, kw_only=True):
    """Which tools may run unasked on one branch.

    `foreign`: the conversation came from elsewhere, so each tool asks before its first run. `derived`: this is a
    fork or a replay, so a tool with side effects asks each time. `allowed` are tools answered for in advance.
    `effectful` are the agent's own tools with side effects, which an imported or older prompt may not mark.
    `find_effectful` gives those afresh for a call to the named tool, since an MCP server's can change at any time.
    """

    foreign: bool = False
    derived: bool = False
    has_tools: bool = True
    allowed: Collection[str] = ()
    effectful: Collection[str] = ()
    find_effectful: Callable[[View, str], Awaitable[Collection[str]]] | None = None
    granted: set[str] = set()
    send_masks: bool = False

    async def refresh(self, point: Point) -> None:
        """Bring `effectful` up to date, where the question at this point depends on it."""
        if point.at != "before_tool" or point.call is None or point.call.name in self.allowed:
            return
        if self.find_effectful and self.has_tools and (self.derived or self.foreign):
            self.effectful = await self.find_effectful(point.view, point.call.name)

    def question(self, point: Point) -> tuple[Cause, str] | None:
        if point.at == "before_model" and not self.send_masks and (problem := mask_in_request(point.view)):
            return "masked", f"{problem}. The model would be sent the mask"
        if point.at != "before_tool" or point.call is None:
            return None
        name = point.call.name
        if not self.has_tools and any(tool.name == name for tool in point.view.prompt.tools):
            return "no_tool", f"{name} has no code here, so it needs an answer by hand"
        if name in self.allowed or not (self.has_tools or point.may_have_run):
            return None
        if point.may_have_run:
            return "rerun", f"{name} was started and left no result, so it may already have had its effect"
        marked = any(tool.side_effects and tool.name == name for tool in point.view.prompt.tools)
        if (marked or name in self.effectful) and (self.derived or self.foreign):
            return "permission", f"{name} has side effects, and would really run"
        if self.foreign and name not in self.granted:
            return "permission", f"This conversation came from elsewhere, and {name} would really run"
        return None


class DebugGate:
    """With no `on_pause` nobody can be asked: breakpoints are passed over, and a question stops the turn.

    `on_reach` is awaited first at every point, and may return a newer point; it is where waiting edits apply.
    """

    def __init__(
        self,
        breakpoints: Breakpoints | None = None,
        permissions: Permissions | None = None,
        on_pause: Callable[[], object] | None = None,
    ) -> None:
        self.breakpoints = breakpoints
        self.permissions = permissions or Permissions()
        self.on_reach: Callable[[Point], Awaitable[Point]] | None = None
        self.stepping = False
        self.pause: Pause | None = None
        self.seen: int | None = None
        self._on_pause = on_pause
        self._decided: asyncio.Future[Decision] | None = None

    @property
    def can_ask(self) -> bool:
        return self._on_pause is not None

    async def __call__(self, point: Point, /) -> Decision | None:
        point = await self.reach(point)
        await self.permissions.refresh(point)
        question = self.permissions.question(point)
        if question is None:
            decision = await self.watch(point) or Decision(rerun=point.may_have_run)
            return replace(decision, send_masks=self.permissions.send_masks)
        cause, reason = question
        name = point.call.name if point.call else ""
        if not self.can_ask:
            advice = {"no_tool": "name an agent that has it", "masked": "pass --send-masks to send it as it is"}
            raise ConfirmationNeededError(f"{reason}; {advice.get(cause, f'pass --allow-tool {name} to run it')}")
        self.seen = point.view.length
        decision = await self.ask(Pause(point, cause, reason))
        if decision.answer is None:
            self.permissions.granted.add(name)
            self.permissions.send_masks |= cause == "masked"
        return replace(decision, rerun=True, send_masks=self.permissions.send_masks)

    async def reach(self, point: Point) -> Point:
        return await self.on_reach(point) if self.on_reach else point

    async def watch(self, point: Point, note: str = "") -> Decision | None:
        """Pause if the user is stepping or a breakpoint is met. This alone suits a call that will not really run."""
        new_steps = point.view.steps(point.view.length if self.seen is None else self.seen)
        self.seen = point.view.length
        if not self.can_ask:
            return None
        if met := self.breakpoints and self.breakpoints.first_met(point, new_steps):
            return await self.ask(Pause(point, "breakpoint", f"{met.condition or met.title}\n{note}".strip()))
        return await self.ask(Pause(point, "step", note)) if self.stepping else None

    async def ask(self, pause: Pause) -> Decision:
        """Wait for `release`."""
        self.pause, self._decided = pause, asyncio.get_running_loop().create_future()
        try:
            self._notify()
            return await self._decided
        finally:
            self.pause = self._decided = None
            self._notify()

    def _notify(self) -> None:
        if self._on_pause:
            self._on_pause()

    def release(self, decision: Decision | None = None, *, step: bool = False) -> None:
        """Go on from the pause; with `step`, only as far as the next point."""
        self.stepping = step
        if self._decided and not self._decided.done():
            self.pause = None
            self._decided.set_result(decision or Decision())

    def suspend(self) -> None:
        """Leave the paused turn unfinished, to be resumed later."""
        if self._decided and not self._decided.done():
            self.pause = None
            self._decided.set_exception(SuspendedError("The turn was left paused"))
