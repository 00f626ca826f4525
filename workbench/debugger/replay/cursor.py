"""How far one turn of the tape has been played."""

from collections import deque
from dataclasses import dataclass, field

from workbench.conversation.gate import SuspendedError
from workbench.debugger.replay.tape import Reply, Span, Turn


class BreaksOffError(SuspendedError):
    """The recorded turn has nothing more for the loop to ask for."""


@dataclass(slots=True)
class Cursor:
    """`played` counts the turn's replies so far. On script, `spans` are those of the calls that are still open."""

    turn: Turn
    played: int = 0
    on_script: bool = True
    went_live: bool = False
    spans: deque[Span | None] = field(default_factory=deque)

    @property
    def upcoming(self) -> Reply | None:
        return self.turn.replies[self.played] if self.played < len(self.turn.replies) else None

    @property
    def nearest(self) -> Reply | None:
        """The upcoming reply or, past the recorded ones, the last."""
        return self.upcoming or (self.turn.replies[-1] if self.turn.replies else self.turn.carried)

    @property
    def step(self) -> int:
        """The recording's step for the reply that was played last."""
        replies = self.turn.replies
        return replies[min(self.played, len(replies)) - 1].step.number if replies and self.played else self.turn.first
