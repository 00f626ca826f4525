"""Getting a reply out of a model: retries, timings and the response format."""

import asyncio
import random
import time
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from workbench.agent.models.model import Model
from workbench.agent.user_code import blamed_on
from workbench.conversation.agent import Emit
from workbench.core.deltas import Delta
from workbench.core.errors import FormatError, InputError, ModelError
from workbench.core.request import Request
from workbench.core.steps import MODEL, Failed, ModelReplied
from workbench.core.values import Tree, parse_json

_LONGEST_WAIT = 120.0
_FIRST_BACKOFF, _LONGEST_BACKOFF, _JITTER = 0.5, 20.0, 0.25


async def get_reply(model: Model, request: Request, emit: Emit, max_retries: int) -> ModelReplied:
    """Passing faults are retried, after the time that the provider asks for or else a wait that doubles."""
    backoff = _FIRST_BACKOFF
    for retry in range(1, max_retries + 1):
        try:
            return await _attempt(model, request, emit)
        except ModelError as error:
            wait = backoff + random.uniform(0, _JITTER) if error.retry_after is None else error.retry_after
            if not error.passing or wait > _LONGEST_WAIT:
                raise
            text = f"{error} (retry {retry} of {max_retries} in {wait:.1f} s)"
            await emit(Failed(text=text, code=error.code, retrying=True, by=MODEL))
        await asyncio.sleep(wait)
        backoff = min(2 * backoff, _LONGEST_BACKOFF)
    return await _attempt(model, request, emit)


async def _attempt(model: Model, request: Request, emit: Emit) -> ModelReplied:
    began = time.perf_counter()
    first_token: float | None = None

    async def timed(delta: Delta) -> None:
        nonlocal first_token
        if first_token is None:
            first_token = round(time.perf_counter() - began, 4)
        await emit(delta)

    with blamed_on(f"The model {model.name}"):
        reply = await model.reply(request, timed)
    seconds = round(time.perf_counter() - began, 4)
    return replace(reply, seconds=seconds, first_token=first_token, repairs=(*request.repairs, *reply.repairs))


def format_option(response_format: Any) -> Tree | None:
    """The provider's `response_format` for "text", "json" or a pydantic model."""
    if response_format in (None, "text"):
        return None
    if response_format == "json":
        return {"type": "json_object"}
    if isinstance(response_format, Mapping):
        return dict(response_format)
    if hasattr(response_format, "model_json_schema"):
        schema = {"name": response_format.__name__, "schema": response_format.model_json_schema()}
        return {"type": "json_schema", "json_schema": schema}
    raise InputError(f'response_format is "text", "json" or a pydantic model, not {response_format!r}')


def parse_reply(response_format: Any, text: str) -> Any:
    text = text.strip().removeprefix("```json").strip("`")
    try:
        value = parse_json(text)
    except FormatError as error:
        raise ModelError(f"The reply was to be JSON. {error}") from error
    if not hasattr(response_format, "model_validate_json"):
        return value
    import pydantic

    from workbench.agent.tools.signatures import explain

    try:
        return response_format.model_validate_json(text)
    except pydantic.ValidationError as error:
        raise ModelError(f"The reply is not a valid {response_format.__name__}: {explain(error)}") from error
