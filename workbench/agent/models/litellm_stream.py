"""Read one of litellm's streams, and recover what litellm drops or makes up on the way."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from workbench.agent.models.endpoint import Endpoint
from workbench.agent.models.errors import explain
from workbench.core.deltas import Delta
from workbench.core.steps import ModelReplied
from workbench.core.wire import chat, responses
from workbench.core.wire.envelope import check_stream


class Tap:
    def __init__(self, stream: Any, endpoint: Endpoint, count_prompt_tokens: Callable[[], int]) -> None:
        self._stream = stream
        self._endpoint = endpoint
        self._reader = chat.StreamReader()
        self._refused = False
        # Where litellm bridges to the Responses API, that API's own stream.
        source: Any = getattr(stream.completion_stream, "streaming_response", None)
        self._bridged = source if hasattr(source, "completed_response") else None
        self._convert, stream.chunk_creator = stream.chunk_creator, self._watch
        stream.count_prompt_tokens = count_prompt_tokens

    def _watch(self, chunk: Any) -> Any:
        """litellm discards a chunk that holds only the words of a refusal, so they are passed on as content."""
        for choice in getattr(chunk, "choices", None) or ():
            if refusal := getattr(choice.delta, "refusal", None):
                self._refused = True
                choice.delta.content, choice.delta.refusal = refusal, None
        return self._convert(chunk=chunk)

    async def read(self) -> list[Delta] | None:
        """What the next chunk adds; None at the end."""
        try:
            chunk = await anext(self._stream, None)
            if chunk is None:
                return None
            return self._reader.feed(chunk.model_dump(mode="json", exclude_none=True, warnings=False))
        except Exception as error:
            raise explain(error, self._endpoint, streaming=True) from error

    async def aclose(self) -> None:
        await self._stream.aclose()
        if self._bridged and hasattr(self._bridged, "aclose"):  # The bridge leaves its own stream open.
            await self._bridged.aclose()

    def finish(self) -> ModelReplied:
        # Where a provider's stream just stops, litellm may supply the finish reason itself.
        check_stream(None, bool(self._stream.received_finish_reason or self._stream.intermittent_finish_reason))
        step = self._reader.finish()
        refused = self._refused
        reported = any(usage.total_tokens for chunk in self._stream.chunks if (usage := getattr(chunk, "usage", None)))
        if self._bridged and (completed := self._bridged.completed_response):
            response = completed.response.model_dump(mode="json", warnings=False)
            refused = responses.read_reply(response).finish == "refusal"
            # The bridge's own estimate lacks the details that the API always gives.
            reported = bool((response.get("usage") or {}).get("input_tokens_details"))
        usage = step.usage if step.usage and step.usage.input_tokens + step.usage.output_tokens else None
        return replace(
            step, usage=usage and replace(usage, estimated=not reported), finish="refusal" if refused else step.finish
        )
