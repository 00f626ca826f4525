"""Keep agents that are replayed side by side in their recorded order, so that the same write wins again."""

import asyncio
from collections.abc import Hashable


class Order:
    """Each walker of the log says which step it has reached. `applied` are the steps that one of them has given."""

    def __init__(self, applied: set[int] | None = None) -> None:
        self.applied = set() if applied is None else applied
        self._reached: dict[Hashable, int] = {}
        self._moved = asyncio.Event()

    def reach(self, walker: Hashable, number: int) -> None:
        self._reached[walker] = number
        self._moved.set()

    def leave(self, walker: Hashable) -> None:
        """Let the others go on without this one, until it reaches another step."""
        self._reached.pop(walker, None)
        self._moved.set()

    async def wait_for(self, number: int) -> None:
        """Return when no walker has an earlier step left."""
        while min(self._reached.values(), default=number) < number:
            self._moved.clear()
            await self._moved.wait()
