"""A streamed reply, read from chunks that may end anywhere."""

from collections.abc import Callable

from workbench.core.deltas import Delta
from workbench.core.values import parse_json
from workbench.core.wire import StreamReader

_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")


class ServerEvents:
    def __init__(self, reader: StreamReader, on_delta: Callable[[Delta], None]) -> None:
        self.reader, self._on_delta = reader, on_delta
        self.ended = False
        self._rest = bytearray()
        self._data: list[bytearray] = []

    def feed(self, chunk: bytes) -> None:
        self._rest += chunk
        if b"\n" not in chunk:
            return
        *lines, self._rest = self._rest.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif not line.strip():
                self._dispatch(b"\n".join(self._data))

    def _dispatch(self, data: bytes) -> None:
        self._data = []
        if data == b"[DONE]":
            self.ended = True
        elif data:
            event = parse_json(data)
            for delta in self.reader.feed(event):
                self._on_delta(delta)
            self.ended |= event.get("type") in _LAST_EVENTS
