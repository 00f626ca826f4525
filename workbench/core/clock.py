"""Time on the clock, where calls overlap and nest."""

from bisect import bisect_left, bisect_right


class Coverage:
    """The stretches of time in which some call was running."""

    def __init__(self) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []

    def add(self, start: float, end: float) -> float:
        """Cover a stretch, and return how many of its seconds were covered already."""
        if not self._ends or start > self._ends[-1]:  # As when calls run one after another.
            self._starts.append(start)
            self._ends.append(end)
            return 0
        first, last = bisect_left(self._ends, start), bisect_right(self._starts, end)
        touched = list(zip(self._starts[first:last], self._ends[first:last], strict=True))
        self._starts[first:last] = [min([start, *self._starts[first:last]])]
        self._ends[first:last] = [max([end, *self._ends[first:last]])]
        return round(sum(min(end, high) - max(start, low) for low, high in touched), 4)
