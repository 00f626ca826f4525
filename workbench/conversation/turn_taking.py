"""The wrapper that counts turns and ends the conversation at a limit."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from workbench.conversation.confirming import Confirmation, confirming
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
    limit = max_turns if end_on_max else None
    followed = confirming(inner, transparent=True) if limit and not confirms_cancel(inner) else inner
    turns = _Turns(followed, aiter(followed.source), limit, on_turn)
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
    ended: bool = False

    async def write(self, frame: Frame) -> None:
        if self.last_request is not None:
            closed = self.requests.count >= self.last_request
            opens = frame.type in (FrameType.START, FrameType.TEXT, FrameType.END, FrameType.RESUME)
            if frame.is_user_text or (closed and opens):
                return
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
        while self.last_request is None or self.answered < self.last_request:
            frame = await anext(self.frames)
            self.answered = min(self.answered + frame.requests_ended, self.requests.count)
            if not isinstance(frame, Confirmation):
                return frame
        self.ended = True
        return Frame(FrameType.END, {"reason": "max_turns", "turns": self.turns})
