"""Calling the user's code, and showing what went wrong in it."""

import asyncio
import contextvars
import importlib
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.conversation.tasks import cancel_requests
from workbench.core.errors import AgentError, ModelError

_ABANDONED = "abandoned tool"
_PACKAGE = Path(__file__).parent.parent
_PLUMBING = ("<frozen", *(str(Path(module.__file__ or "").parent) for module in (asyncio, importlib)))
_OURS = tuple(str(_PACKAGE / part) for part in ("agent", "conversation", "core", "probe"))


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def user_traceback(error: BaseException) -> str:
    """The traceback without Workbench's own frames."""
    report = traceback.TracebackException.from_exception(error)
    kept = [frame for frame in report.stack if not frame.filename.startswith((*_PLUMBING, *_OURS))]
    report.stack = traceback.StackSummary.from_list(kept)
    return "".join(report.format())


@contextmanager
def blamed_on(what: str) -> Iterator[None]:
    try:
        yield
    except (AgentError, ModelError):
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if isinstance(error, asyncio.CancelledError) and cancel_requests():
            raise
        raise AgentError(f"{what} raised {describe(error)}", traceback=user_traceback(error)) from error


async def in_thread(function: Callable[[], Any]) -> Any:
    """Like `asyncio.to_thread`, but a function that never returns does not keep the program from exiting."""
    outcome: Future[tuple[Any, BaseException | None]] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result((function(), None))
        except BaseException as error:
            outcome.set_result((None, error))

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), name="tool", daemon=True)
    thread.start()
    try:
        value, error = await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        thread.name = _ABANDONED
        raise
    if error is not None:
        raise error
    return value


def has_stuck_thread() -> bool:
    """Whether a sync tool is still running after it was stopped or timed out. Only ending the process ends it."""
    return any(thread.name == _ABANDONED for thread in threading.enumerate())
