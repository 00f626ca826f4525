"""What the window needs of anything that is adding steps to a branch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from workbench.core.deltas import Delta
from workbench.core.keys.redactor import Redactor, StreamMask
from workbench.core.messages import Message
from workbench.core.steps import StateChanged
from workbench.debugger.edits import Edit
from workbench.debugger.gate import DebugGate

if TYPE_CHECKING:
    from workbench.conversation.reports import Progress


class Stream:
    """The reply that is on its way, with keys masked. It is current only while the branch still has `length` steps."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self.begin(-1)

    def begin(self, length: int) -> None:
        self.length = length
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self._masks = {kind: StreamMask(self._redactor) for kind in ("text", "reasoning")}

    def show_whole(self, reply: Message) -> None:
        self.text, self.reasoning = [self._redactor.mask(reply.content)], [self._redactor.mask(reply.reasoning)]

    def add(self, delta: Delta, length: int) -> None:
        if length != self.length:
            self.begin(length)
        getattr(self, delta.kind).append(self._masks[delta.kind].feed(delta.text))

    def follow(self, length: Callable[[], int]) -> Callable[["Progress"], None]:
        """A listener for a loop's progress."""

        def listen(progress: "Progress") -> None:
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
