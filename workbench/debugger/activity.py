"""What the window needs of anything that is adding steps to a branch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from workbench.conversation.reports import Progress
from workbench.core.deltas import Delta
from workbench.core.steps import StateChanged
from workbench.debugger.edits import Edit
from workbench.debugger.gate import DebugGate


@dataclass(slots=True)
class Stream:
    """The reply that is on its way. It is current only while the branch still has `length` steps."""

    length: int = -1
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)

    def begin(self, length: int) -> None:
        self.length, self.text, self.reasoning = length, [], []

    def add(self, delta: Delta, length: int) -> None:
        if length != self.length:
            self.begin(length)
        getattr(self, delta.kind).append(delta.text)

    def follow(self, length: Callable[[], int]) -> Callable[[Progress], None]:
        """A listener for a loop's progress."""

        def listen(progress: Progress) -> None:
            if progress.type == "thinking":
                self.begin(length())
            elif progress.type in ("text_delta", "reasoning_delta"):
                self.add(Delta("text" if progress.type == "text_delta" else "reasoning", progress.message), length())

        return listen


class Activity(Protocol):
    @property
    def gate(self) -> DebugGate: ...

    @property
    def stream(self) -> Stream: ...

    @property
    def busy(self) -> bool: ...

    async def wait(self) -> None:
        """Return once it is no longer busy."""

    async def stop(self) -> None:
        """End the work in hand, and return once the branch is free."""

    async def apply(self, edit: Edit) -> StateChanged | None:
        """Make an edit at the head: at once if idle or paused, else at the next gate."""
