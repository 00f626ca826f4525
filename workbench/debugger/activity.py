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


class _Reply:
    def __init__(self, redactor: Redactor) -> None:
        self.pieces: dict[str, list[str]] = {"text_delta": [], "reasoning_delta": []}
        self.masks = {kind: StreamMask(redactor) for kind in self.pieces}


class Stream:
    """The replies that are on their way, by agent, with keys masked. The properties tell of the oldest."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._replies: dict[int, _Reply] = {}

    @property
    def agent(self) -> int | None:
        """None while no reply is on its way."""
        return next(iter(self._replies), None)

    @property
    def text(self) -> list[str]:
        return next((reply.pieces["text_delta"] for reply in self._replies.values()), [])

    @property
    def reasoning(self) -> list[str]:
        return next((reply.pieces["reasoning_delta"] for reply in self._replies.values()), [])

    def clear(self) -> None:
        self._replies.clear()

    async def report(self, progress: "Progress") -> None:
        """Take in a host's progress."""
        if progress.type in ("reply", "error"):
            self._replies.pop(progress.agent, None)
        elif progress.type in ("thinking", "text_delta", "reasoning_delta"):
            reply = self._replies.get(progress.agent) or self._replies.setdefault(
                progress.agent, _Reply(self._redactor)
            )
            if progress.type != "thinking":
                reply.pieces[progress.type].append(reply.masks[progress.type].feed(progress.message))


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
