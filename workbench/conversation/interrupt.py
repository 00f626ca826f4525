"""The wrapper that stops the request in flight."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from workbench.conversation.confirming import confirming
from workbench.conversation.frames import Duplex, Frame, FrameType, Sink, Source, confirms_cancel
from workbench.conversation.handlers import fire
from workbench.conversation.tasks import Tasks


def create_interrupt_handler(
    inner: Duplex,
    *,
    on_interrupt: Callable[[str], object] | None = None,
    interrupt_signal: asyncio.Event | None = None,
    grace_period_ms: float = 0,
) -> Duplex:
    """CANCEL, ABORT or the signal sends CANCEL inward and puts INTERRUPTED on the source.

    With a grace period, work that has not ended by then is sent ABORT.
    """
    grace = grace_period_ms / 1000
    if not confirms_cancel(inner):
        inner, grace = confirming(inner, grace), 0
    interrupts = _Interrupts(inner, on_interrupt, interrupt_signal, grace)
    return Duplex(Sink(interrupts.write), Source(interrupts.read), confirms_cancel=True)


class _Interrupts:
    def __init__(
        self, inner: Duplex, on_interrupt: Callable[[str], object] | None, signal: asyncio.Event | None, grace: float
    ) -> None:
        self._inner, self._on_interrupt, self._signal, self._grace = inner, on_interrupt, signal, grace
        self._frames = aiter(inner.source)
        self._tasks = Tasks()
        self._watcher: asyncio.Task[None] | None = None
        self._under_way = 0
        with suppress(RuntimeError):  # With no event loop yet, watching starts at the first read or write.
            asyncio.get_running_loop()
            self._watch()

    def _watch(self) -> None:
        if self._signal and (self._watcher is None or self._watcher.done()):
            self._watcher = self._tasks.spawn(self._wait_for(self._signal), "watch the interrupt signal")

    async def _wait_for(self, signal: asyncio.Event) -> None:
        while await signal.wait():
            signal.clear()
            await self._interrupt("signal")

    async def write(self, frame: Frame) -> None:
        self._watch()
        if frame.type == FrameType.ABORT and self._under_way:
            await self._inner.sink.write(frame)
        elif frame.stops:
            await self._interrupt(frame.reason or str(frame.type).lower())
        else:
            await self._inner.sink.write(frame)

    async def _interrupt(self, reason: str) -> None:
        async def cancel() -> None:
            await self._inner.sink.write(Frame(FrameType.CANCEL, {"reason": reason}))

        self._under_way += 1
        try:
            if self._grace:
                cancelling = self._tasks.spawn(cancel(), "cancel the request")
                if not (await asyncio.wait([cancelling], timeout=self._grace))[0]:
                    await self._inner.sink.write(Frame(FrameType.ABORT, {"reason": reason}))
                await cancelling
            else:
                await cancel()
        finally:
            self._under_way -= 1
        await fire(self._on_interrupt, reason)

    async def read(self) -> Frame:
        self._watch()
        try:
            return await anext(self._frames)
        except StopAsyncIteration:
            if self._watcher:
                self._watcher.cancel()
            raise
