"""A streamed reply, read from chunks that may end anywhere."""

from collections.abc import Iterator

from workbench.core.deltas import Delta
from workbench.core.values import parse_json
from workbench.core.wire import StreamReader

_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")


class ServerEvents:
    def __init__(self, reader: StreamReader) -> None:
        self.reader = reader
        self.ended = False
        self._rest = bytearray()
        self._data: list[bytearray] = []

    def feed(self, chunk: bytes) -> Iterator[Delta]:
        self._rest += chunk
        if b"\n" not in chunk:
            return
        *lines, self._rest = self._rest.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif not line.strip():
                yield from self._dispatch(b"\n".join(self._data))

    def _dispatch(self, data: bytes) -> Iterator[Delta]:
        self._data = []
        if data == b"[DONE]":
            self.ended = True
        elif data:
            event = parse_json(data)
            yield from self.reader.feed(event)
            self.ended |= event.get("type") in _LAST_EVENTS
