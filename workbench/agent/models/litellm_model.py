"""A model reached through litellm. Importing this module imports litellm, which takes seconds."""

import os

# litellm reads these on import. Without them it fetches price maps, tokenizers and the images that a conversation
# links to, and loads whichever .env it finds.
os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
os.environ.setdefault("MAX_IMAGE_URL_DOWNLOAD_SIZE_MB", "0")

import asyncio
import copy
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Any

import litellm
from litellm.caching.evicted_client_closer import running_loop_token
from litellm.litellm_core_utils import token_counter
from litellm.litellm_core_utils.prompt_templates import factory
from litellm.llms.custom_httpx.http_handler import get_async_httpx_client
from litellm.types.utils import LlmProviders
from msgspec.structs import replace

from workbench.agent.models.endpoint import Endpoint
from workbench.agent.models.errors import explain
from workbench.agent.models.litellm_stream import Tap
from workbench.agent.models.override import Override, route
from workbench.core.deltas import Delta
from workbench.core.errors import ModelError
from workbench.core.request import Request
from workbench.core.steps import ModelReplied
from workbench.core.values import Tree, thaw
from workbench.core.wire import chat

# Seconds of silence, not of the whole reply. A reasoning model can think for minutes before its first byte.
DEFAULT_TIMEOUT = 300

litellm.suppress_debug_info = True
setattr(litellm, "REPEATED_STREAMING_CHUNK_LIMIT", sys.maxsize)  # noqa: B010  It is typed as a constant.

_measure_image = token_counter.get_image_dimensions
_convert_result = factory.convert_to_anthropic_tool_result


def _measure_without_fetching(data: str) -> tuple[int, int]:
    """To estimate usage litellm would download each linked image, on paths that no option reaches."""
    return (512, 512) if data.startswith(("http://", "https://")) else _measure_image(data)


def _convert_result_with_flag(message: Any, *args: Any, **kwargs: Any) -> Any:
    """litellm has no way to tell Anthropic that a tool failed."""
    return {**_convert_result(message, *args, **kwargs), **({"is_error": True} if message.get("is_error") else {})}


token_counter.get_image_dimensions = _measure_without_fetching
factory.convert_to_anthropic_tool_result = _convert_result_with_flag

_closers: dict[asyncio.AbstractEventLoop, AsyncGenerator[None, None]] = {}


class LiteLLMModel:
    """`options` go to litellm as they are. `response_format` is in OpenAI's shape."""

    def __init__(self, name: str, options: Mapping[str, Any], response_format: Tree | None = None) -> None:
        self.name = name
        self._options = options
        self._format = {"response_format": response_format} if response_format else {}

    async def reply(self, request: Request, emit: Callable[[Delta], Awaitable[None]]) -> ModelReplied:
        endpoint = self._endpoint()
        body = chat.write_request(request.messages, request.tools, self.name)
        if endpoint.provider == "anthropic":
            _flag_errors(request, body)
        await _close_clients_with_loop()
        tap = Tap(await self._open(endpoint, body), endpoint, lambda: self._count_tokens(body))
        try:
            while (deltas := await tap.read()) is not None:
                for delta in deltas:
                    await emit(delta)
        finally:
            await tap.aclose()
        step = tap.finish()
        known = _known(endpoint)
        window = known.get("max_input_tokens")
        return replace(step, model=self.name, cost=_cost(step, known), context_window=window and int(window))

    def _endpoint(self) -> Endpoint:
        if isinstance(self._options, Override):
            return route(self.name, self._options, _resolve, litellm.provider_list)
        return _resolve(self.name, self._options)

    async def _open(self, endpoint: Endpoint, body: Tree) -> Any:
        # litellm changes what it is given.
        given = endpoint.arguments() | self._format
        options = {k: copy.deepcopy(v) if isinstance(v, dict | list) else v for k, v in given.items()}
        arguments = {"timeout": DEFAULT_TIMEOUT, "stream_options": {"include_usage": True}, **options, **thaw(body)}
        if endpoint.provider == "anthropic":  # Its streams would otherwise share one client among all event loops.
            tls = {"ssl_verify": options.get("ssl_verify")}
            arguments.setdefault("client", get_async_httpx_client(LlmProviders.ANTHROPIC, tls))
        try:
            return await litellm.acompletion(**arguments | {"stream": True, "max_retries": 0, "num_retries": 0})
        except Exception as error:
            raise explain(error, endpoint, streaming=False) from error

    def _count_tokens(self, body: Tree) -> int:
        messages, tools = thaw(body["messages"]), thaw(body.get("tools"))
        return litellm.token_counter(self.name, messages=messages, tools=tools, use_default_image_token_count=True)


def _resolve(name: str, options: Mapping[str, Any]) -> Endpoint:
    try:
        model, provider, _, url = litellm.get_llm_provider(
            name, options.get("custom_llm_provider"), options.get("api_base")
        )
    except Exception as error:
        raise ModelError(
            f"No provider is known for the model {name!r}; write it as provider/model, such as "
            "openai/gpt-4.1-mini, and start with openai/ for any server that speaks OpenAI's API.",
            code="model",
        ) from error
    missing = litellm.validate_environment(f"{provider}/{model}")["missing_keys"]
    return Endpoint(name, provider, model, url or "", options, missing)


def _flag_errors(request: Request, body: Tree) -> None:
    results = (message.result for message in request.messages if message.role == "tool")
    items = (item for item in body["messages"] if item["role"] in ("tool", "function"))
    for result, item in zip(results, items, strict=False):
        if result and result.is_error:
            item["is_error"] = True


def _known(endpoint: Endpoint) -> Tree:
    """The model's row in the bundled table. `litellm.get_model_info` would go to the network for some providers."""
    model = endpoint.model.removeprefix("responses/")
    return litellm.model_cost.get(f"{endpoint.provider}/{model}") or litellm.model_cost.get(model) or {}


def _cost(step: ModelReplied, known: Tree) -> float | None:
    if isinstance(cost := (step.raw or {}).get("usage", {}).get("cost"), int | float):
        return float(cost)
    return 0.0 if known.get("input_cost_per_token") == known.get("output_cost_per_token") == 0 else None


async def _close_clients_with_loop() -> None:
    """litellm keeps HTTP clients for each event loop, and closes them only at exit, when their loops are gone.

    A suspended async generator is the one hook that asyncio runs while a loop shuts down.
    """
    loop = asyncio.get_running_loop()
    suffix = f"-{running_loop_token()}"

    async def closer() -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            del _closers[loop]
            cache = litellm.in_memory_llm_clients_cache.cache_dict
            for key in [key for key in list(cache) if str(key).endswith(suffix)]:
                client = cache.pop(key)
                if hasattr(client, "close") and asyncio.iscoroutine(closing := client.close()):
                    await closing

    if loop not in _closers:
        _closers[loop] = closer()
        await anext(_closers[loop])
