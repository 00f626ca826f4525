"""Getting a reply out of a model: retries, timings and the response format."""

import time
from collections.abc import Mapping
from typing import Any

import tenacity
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
_backoff = tenacity.wait_exponential(multiplier=0.5, max=20) + tenacity.wait_random(0, 0.25)


def _error_of(attempt: tenacity.RetryCallState) -> BaseException | None:
    return attempt.outcome.exception() if attempt.outcome else None


def _passing(error: BaseException) -> bool:
    return isinstance(error, ModelError) and error.passing and (error.retry_after or 0) <= _LONGEST_WAIT


def _wait(attempt: tenacity.RetryCallState) -> float:
    asked = getattr(_error_of(attempt), "retry_after", None)
    return _backoff(attempt) if asked is None else float(asked)


async def get_reply(model: Model, request: Request, emit: Emit, max_retries: int) -> ModelReplied:
    return await _retrier(emit, max_retries)(_attempt, model, request, emit)


def _retrier(emit: Emit, max_retries: int) -> tenacity.AsyncRetrying:
    async def announce(attempt: tenacity.RetryCallState) -> None:
        error = _error_of(attempt)
        text = f"{error} (retry {attempt.attempt_number} of {max_retries} in {attempt.upcoming_sleep:.1f} s)"
        await emit(Failed(text=text, code=getattr(error, "code", ""), retrying=True, by=MODEL))

    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(_passing),
        stop=tenacity.stop_after_attempt(max_retries + 1),
        wait=_wait,
        before_sleep=announce,
        reraise=True,
    )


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
