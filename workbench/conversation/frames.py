"""Frames, and the duplex that carries them.

A request is START, TEXT, END; a TEXT or RESUME outside one is a whole request. The reply to a request starts with
START and ends with END, or with INTERRUPTED, which ends every request then in flight.
"""

from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self


class FrameType(StrEnum):
    START = "START"
    TEXT = "TEXT"
    END = "END"
    RESUME = "RESUME"
    CANCEL = "CANCEL"
    ABORT = "ABORT"
    INTERRUPTED = "INTERRUPTED"
    ERROR = "ERROR"
    REASONING = "REASONING"
    TOOL_CALL = "TOOL_CALL"
    TOOL_RESULT = "TOOL_RESULT"
    STATE = "STATE"


@dataclass(frozen=True, slots=True)
class Frame:
    """`system` is the system prompt of a request that is this frame alone, and so has no START for one to follow."""

    type: FrameType | str
    content: Any = None
    system: str = field(default="", kw_only=True, compare=False, repr=False)

    def get(self, key: str, default: Any = None) -> Any:
        return self.content.get(key, default) if isinstance(self.content, Mapping) else default

    @property
    def reason(self) -> str | None:
        reason = self.content if isinstance(self.content, str) else self.get("reason")
        return None if reason is None else str(reason)

    @property
    def is_user_text(self) -> bool:
        return self.type == FrameType.TEXT and self.get("role") in (None, "user")

    @property
    def stops(self) -> bool:
        return self.type in (FrameType.CANCEL, FrameType.ABORT)

    @property
    def is_last(self) -> bool:
        """Whether this is the END of the whole conversation, not of a reply."""
        return self.type == FrameType.END and self.reason == "max_turns"

    @property
    def requests_ended(self) -> int:
        """How many requests this frame from a source brings to an end."""
        if self.type == FrameType.END:
            return int(not self.is_last)
        return self.get("ended", 0) if self.type == FrameType.INTERRUPTED else 0


@dataclass(frozen=True, slots=True)
class Sink:
    write: Callable[[Frame], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Source:
    """Frames from a function that raises StopAsyncIteration at the end. A reader may leave and come back."""

    read: Callable[[], Awaitable[Frame]]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        return await self.read()


@dataclass(frozen=True, slots=True)
class Duplex:
    """`confirms_cancel` says that a write of CANCEL returns once the work has ended, and is answered by INTERRUPTED."""

    sink: Sink
    source: AsyncIterable[Frame]
    confirms_cancel: bool = False


def confirms_cancel(duplex: object) -> bool:
    """A wrapper takes any object with a sink and a source."""
    return isinstance(duplex, Duplex) and duplex.confirms_cancel


@dataclass(slots=True)
class Requests:
    """Follows the frames written to a sink, and counts the requests that they complete or cut short."""

    count: int = 0
    open: bool = False

    def completes(self, frame: Frame) -> bool:
        if frame.stops or frame.type == FrameType.START:
            self.count += self.open and frame.stops
            self.open = frame.type == FrameType.START
            return False
        whole = frame.type == FrameType.END if self.open else frame.is_user_text or frame.type == FrameType.RESUME
        if whole:
            self.count, self.open = self.count + 1, False
        return whole
