"""What the window needs of anything that is adding steps to a branch."""

from typing import TYPE_CHECKING, Protocol

from workbench.core.keys.redactor import Redactor, StreamMask
from workbench.core.messages import Message
from workbench.core.steps import StateChanged
from workbench.debugger.edits import Edit
from workbench.debugger.gate import DebugGate
from workbench.store import Branch

if TYPE_CHECKING:
    from workbench.conversation.reports import Progress
    from workbench.debugger.run import Outcome


class StreamedReply:
    """The pieces so far of one reply, with keys masked."""

    def __init__(self, redactor: Redactor) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self._text_mask, self._reasoning_mask = StreamMask(redactor), StreamMask(redactor)

    def take(self, progress: "Progress") -> None:
        if progress.type == "text_delta":
            self.text.append(self._text_mask.feed(progress.message))
        elif progress.type == "reasoning_delta":
            self.reasoning.append(self._reasoning_mask.feed(progress.message))


class Stream:
    """`replies` are those on their way, by agent, oldest first."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self.replies: dict[int, StreamedReply] = {}

    def clear(self) -> None:
        self.replies.clear()

    async def report(self, progress: "Progress") -> None:
        """Take in a host's progress."""
        if progress.type in ("reply", "error"):
            self.replies.pop(progress.agent, None)
        elif progress.type in ("thinking", "text_delta", "reasoning_delta"):
            if progress.agent not in self.replies:
                self.replies[progress.agent] = StreamedReply(self._redactor)
            self.replies[progress.agent].take(progress)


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


class Conversation(Activity, Protocol):
    """An activity that takes messages: a native agent's run, or a program's. One that is `alive` has a process."""

    @property
    def branch(self) -> Branch: ...

    @property
    def alive(self) -> bool: ...

    @property
    def ended(self) -> bool: ...

    async def send(self, message: str | Message) -> "Outcome": ...

    async def resume(self) -> "Outcome": ...
