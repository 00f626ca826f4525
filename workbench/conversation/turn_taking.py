"""The wrapper that counts turns and ends the conversation at a limit."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from workbench.conversation.frames import Duplex, Frame, FrameType, Requests, Sink, Source, confirms_cancel
from workbench.conversation.handlers import fire
from workbench.core.errors import InputError


def create_turn_taking_wrapper(
    inner: Duplex,
    *,
    max_turns: int | None = 20,
    on_turn: Callable[[int], object] | None = None,
    end_on_max: bool = True,
) -> Duplex:
    """Once the last turn's reply is out, an END with the reason "max_turns" ends the source. Later turns are dropped.

    With `end_on_max=False` or `max_turns=None`, turns are only counted.
    """
    if max_turns is not None and max_turns < 1:
        raise InputError(f"max_turns is at least 1, not {max_turns}")
    turns = _Turns(inner, aiter(inner.source), max_turns if end_on_max else None, on_turn)
    return Duplex(Sink(turns.write), Source(turns.read), confirms_cancel(inner))


@dataclass(slots=True)
class _Turns:
    inner: Duplex
    frames: AsyncIterator[Frame]
    limit: int | None
    on_turn: Callable[[int], object] | None
    requests: Requests = field(default_factory=Requests)
    turns: int = 0
    answered: int = 0
    last_request: int | None = None
    cut_short: bool = False
    ended: bool = False

    async def write(self, frame: Frame) -> None:
        stops = frame.type in (FrameType.CANCEL, FrameType.ABORT)
        if self.last_request is not None:
            closed = self.requests.count >= self.last_request or self.cut_short
            opens = frame.type in (FrameType.START, FrameType.TEXT, FrameType.END, FrameType.RESUME)
            if frame.is_user_text or (closed and opens):
                return
            self.cut_short |= stops and not closed
        elif frame.is_user_text:
            await fire(self.on_turn, self.turns + 1)
            self.turns += 1
            if self.turns == self.limit:
                self.last_request = self.requests.count + 1
        self.requests.completes(frame)
        await self.inner.sink.write(frame)

    async def read(self) -> Frame:
        if self.ended:
            raise StopAsyncIteration
        if self.last_request is not None and self.answered >= self.last_request:
            self.ended = True
            return Frame(FrameType.END, {"reason": "max_turns", "turns": self.turns})
        frame = await anext(self.frames)
        if frame.type == FrameType.END:
            self.answered = frame.get("request", self.answered + 1)
        elif frame.type == FrameType.INTERRUPTED:
            self.answered = frame.get("request", self.requests.count) + self.cut_short
        return frame
