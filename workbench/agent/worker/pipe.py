"""Lines of JSON between a worker and its parent. Threads do the blocking, so any event loop will do."""

import asyncio
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Self

import msgspec

from workbench.core import errors
from workbench.core.values import encode

_BURST = 200


class Packet(msgspec.Struct, array_like=True):
    """`id` ties a request to what answers it. The body is decoded by whoever knows its type."""

    op: str
    id: int
    body: msgspec.Raw

    def read(self, kind: Any) -> Any:
        return msgspec.json.decode(self.body, type=kind)


class Fault(msgspec.Struct):
    """One of our errors, in transit."""

    kind: str
    message: str
    fields: dict[str, Any]

    @classmethod
    def of(cls, error: errors.WorkbenchError) -> Self:
        kind = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
        return cls(kind.__name__, str(error), {name: getattr(error, name) for name in vars(kind(""))})

    def error(self) -> errors.WorkbenchError:
        error: errors.WorkbenchError = getattr(errors, self.kind)(self.message, **self.fields)
        return error


class Pipe:
    """Calls `receive` on the event loop for each packet, then with None. `on_end` is called from the reading thread."""

    def __init__(
        self,
        incoming: IO[bytes],
        outgoing: IO[bytes],
        receive: Callable[[Packet | None], None],
        on_end: Callable[[], object],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._receive = receive
        self._arrived: deque[Packet | None] = deque()
        self._scheduled = False
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=(incoming, on_end), name="pipe reader", daemon=True).start()
        threading.Thread(target=self._write, args=(outgoing,), name="pipe writer", daemon=True).start()

    def send(self, op: str, id: int = 0, body: Any = None) -> None:
        self._outbox.put(encode([op, id, body]) + b"\n")

    def close(self) -> None:
        self._outbox.put(None)

    def _write(self, outgoing: IO[bytes]) -> None:
        with suppress(OSError), outgoing:
            while line := self._outbox.get():
                outgoing.write(line)
                if self._outbox.empty():
                    outgoing.flush()

    def _read(self, incoming: IO[bytes], on_end: Callable[[], object]) -> None:
        decode = msgspec.json.Decoder(Packet).decode
        with incoming:
            for line in incoming:
                with suppress(msgspec.DecodeError):  # What an interpreter prints as it starts, or half a last line.
                    self._deliver(decode(line))
        on_end()
        self._deliver(None)

    def _deliver(self, packet: Packet | None) -> None:
        self._arrived.append(packet)
        if not self._scheduled:
            self._scheduled = True
            with suppress(RuntimeError):  # The event loop has closed.
                self._loop.call_soon_threadsafe(self._drain)

    def _drain(self) -> None:
        self._scheduled = False
        for _ in range(min(len(self._arrived), _BURST)):
            self._receive(self._arrived.popleft())
        if self._arrived:
            self._loop.call_soon(self._drain)
