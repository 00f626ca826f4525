"""The wrapper that stops the request in flight."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from workbench.conversation.frames import Duplex, Frame, FrameType, Requests, Sink, Source, confirms_cancel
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
    confirming = inner if confirms_cancel(inner) else _Confirming(inner, grace).duplex
    interrupts = _Interrupts(confirming, on_interrupt, interrupt_signal, grace if confirming is inner else 0)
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
        elif frame.type in (FrameType.CANCEL, FrameType.ABORT):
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


class _Confirming:
    """Makes any duplex answer CANCEL with INTERRUPTED, in order with its other frames."""

    def __init__(self, inner: Duplex, grace: float) -> None:
        self.duplex = Duplex(Sink(self._write), Source(self._read), confirms_cancel=True)
        self._inner, self._grace = inner, grace
        self._out: asyncio.Queue[Frame | Exception] = asyncio.Queue()
        self._requests = Requests()
        self._idle = asyncio.Event()
        self._idle.set()
        self._tasks = Tasks()
        self._pump: asyncio.Task[None] | None = None

    def _start(self) -> None:
        self._pump = self._pump or self._tasks.spawn(self._relay(), "relay frames")

    async def _relay(self) -> None:
        try:
            async for frame in self._inner.source:
                self._out.put_nowait(frame)
                if frame.type in (FrameType.END, FrameType.INTERRUPTED):
                    self._idle.set()
        except Exception as error:  # The inner duplex is user code, and its errors pass through unchanged.
            self._out.put_nowait(error)
        self._out.put_nowait(StopAsyncIteration())
        self._idle.set()

    async def _write(self, frame: Frame) -> None:
        self._start()
        if self._requests.completes(frame):
            self._idle.clear()
        await self._inner.sink.write(frame)
        if frame.type == FrameType.CANCEL:
            await asyncio.sleep(0)
            if self._grace:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._idle.wait(), self._grace)
                if not self._idle.is_set():
                    await self._inner.sink.write(Frame(FrameType.ABORT, frame.content))
            self._idle.set()
            self._out.put_nowait(Frame(FrameType.INTERRUPTED, frame.content))

    async def _read(self) -> Frame:
        self._start()
        item = await self._out.get()
        if isinstance(item, StopAsyncIteration):
            queued = self._out.empty()
            self._out.put_nowait(item)
            if not queued:
                return await self._read()
        if isinstance(item, Exception):
            raise item
        return item
