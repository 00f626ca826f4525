"""What an agent's tools need beside the state, such as a connection. It is never stored."""

import asyncio
import inspect
from functools import partial
from typing import Any

from workbench.agent.user_code import blamed_on
from workbench.conversation.handlers import fire


class Deps:
    """An object, or a function or class that makes one when a tool first needs it."""

    def __init__(self, given: Any = None) -> None:
        self._value = given
        self._to_make = inspect.isroutine(given) or isinstance(given, type | partial)
        self._making = asyncio.Lock()

    async def get(self) -> Any:
        if self._to_make:
            async with self._making:
                if self._to_make:
                    with blamed_on("deps"):
                        self._value, self._to_make = await fire(self._value), False
        return self._value
