"""One request to the upstream, and passing its response on as it came."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx

from workbench.core.deltas import Delta
from workbench.core.errors import FormatError, ModelError
from workbench.core.steps import ModelReplied
from workbench.core.values import parse_json
from workbench.core.wire import WireShape
from workbench.core.wire.envelope import error_text
from workbench.recorder.client import Client, Headers
from workbench.recorder.events import ServerEvents
from workbench.recorder.upstreams import Upstream

_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
_NOT_FORWARDED = _HOP_BY_HOP | {b"host", b"content-length", b"accept-encoding", b"expect", b"proxy-authorization"}
_NOT_FORWARDED |= {b"x-workbench-seen", b"x-workbench-probe"}
_CODES = {401: "auth", 403: "auth", 404: "model", 413: "too_long", 429: "rate_limit"}
_ERROR_LENGTH = 4000


def new_http() -> httpx.AsyncClient:
    """Time limits are the program's own: when it gives up, so does the relay."""
    return httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None))


class Relay:
    """Whatever `read` takes from the upstream without passing it on, `finish` passes on later."""

    def __init__(self, http: httpx.AsyncClient, upstream: Upstream, client: Client, path: str, body: bytes) -> None:
        headers = [(name, value) for name, value in client.headers if name not in _NOT_FORWARDED]
        headers.append((b"accept-encoding", b"identity"))
        # Built directly, a request gets none of the connection pool's own headers or cookies.
        self._request = httpx.Request(
            client.method, upstream.address(path, client.query), headers=headers, content=body
        )
        self._http, self._upstream = http, upstream
        self._response: httpx.Response | None = None
        self._chunks: AsyncIterator[bytes] | None = None
        self._unsent: list[bytes] = []
        self._events: ServerEvents | None = None
        self._fault: ModelError | None = None

    def _broken(self, error: httpx.HTTPError) -> ModelError:
        text = f"The connection to {self._upstream.shown} failed: {str(error) or type(error).__name__}"
        self._fault = ModelError(text, code="connection", passing=True)
        return self._fault

    async def _open(self) -> httpx.Response:
        if self._response is None:
            try:
                self._response = await self._http.send(self._request, stream=True)
            except httpx.HTTPError as error:
                raise self._broken(error) from error
        return self._response

    async def _next(self) -> bytes | None:
        self._chunks = self._chunks or (await self._open()).aiter_bytes()
        try:
            chunk = await anext(self._chunks, None)
        except httpx.HTTPError as error:
            raise self._broken(error) from error
        self._unsent += [chunk] if chunk else []
        return chunk

    async def _pass(self, client: Client | None) -> None:
        if client is None or self._response is None:
            return
        if not client.started:
            await client.start(self._response.status_code, _passed_headers(self._response))
        while self._unsent:
            await client.write(self._unsent.pop(0))

    async def read(
        self, shape: WireShape, on_delta: Callable[[Delta], Awaitable[None]], client: Client | None
    ) -> ModelReplied:
        """Read as far as the end of the reply, which a client is given meanwhile. An error status is kept back.

        It returns without yielding once the client has that end, so the reply is known before the next request.
        """
        response = await self._open()
        if not response.is_success:
            text = _shortened(_error_of(await self._whole(response, None)))
            status = response.status_code
            code, passing = _CODES.get(status, "model_error"), status in (408, 409, 429) or status >= 500
            raise ModelError(f"The upstream answered {status}: {text}", code=code, passing=passing)
        await self._pass(client)
        if "text/event-stream" not in response.headers.get("content-type", ""):
            return shape.read_reply(parse_json(await self._whole(response, client)))
        events = self._events = ServerEvents(shape.StreamReader())
        while not events.ended and (chunk := await self._next()) is not None:
            await self._pass(client)
            for delta in events.feed(chunk):
                await on_delta(delta)
        for delta in events.feed(b"\n\n"):
            await on_delta(delta)
        return events.reader.finish()

    async def _whole(self, response: httpx.Response, client: Client | None) -> bytes:
        body, length = bytearray(), dict(_passed_headers(response)).get(b"content-length")
        while b"%d" % len(body) != length and (chunk := await self._next()) is not None:
            body += chunk
            await self._pass(client)
        return bytes(body)

    def reply_so_far(self) -> ModelReplied | None:
        """The reply, if all that a program hung up on was the end of the stream."""
        with suppress(ModelError, FormatError):
            return self._events.reader.finish() if self._events else None
        return None

    async def finish(self, client: Client) -> None:
        """Pass on the rest. Where the upstream broke off, so does the response."""
        with suppress(ModelError):
            if not self._fault:
                await self._open()
            await self._pass(client)
            while not self._fault and await self._next() is not None:
                await self._pass(client)
        if not self._fault:
            await client.write(b"", last=True)
        elif not client.started:
            await client.refuse(502, str(self._fault))

    async def aclose(self) -> None:
        if self._response:
            await self._response.aclose()


def _passed_headers(response: httpx.Response) -> Headers:
    """An upstream that compresses though it was asked not to is passed on decoded."""
    dropped = _HOP_BY_HOP | (
        {b"content-encoding", b"content-length"} if "content-encoding" in response.headers else set()
    )
    return [(name.lower(), value) for name, value in response.headers.raw if name.lower() not in dropped]


def _error_of(body: bytes) -> str:
    parsed: Any = body.decode(errors="replace")
    with suppress(FormatError):
        parsed = parse_json(body)
    return error_text(parsed.get("error", parsed) if isinstance(parsed, dict) else parsed)


def _shortened(text: str) -> str:
    """Cut between words, since half of a key would not be recognised."""
    return text if len(text) <= _ERROR_LENGTH else f"{text[:_ERROR_LENGTH].rpartition(' ')[0]} …"
