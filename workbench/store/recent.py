"""What was read last, kept up to a total weight."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any


class Recent:
    def __init__(self, capacity: int) -> None:
        self._capacity, self._weight = capacity, 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Hashable, value: Any, weight: int = 1) -> None:
        """The newest entry stays, whatever it weighs."""
        self._weight += weight - self._entries.pop(key, (None, 0))[1]
        self._entries[key] = value, weight
        while self._weight > self._capacity and len(self._entries) > 1:
            self._weight -= self._entries.popitem(last=False)[1][1]

    def clear(self) -> None:
        self._entries.clear()
        self._weight = 0
