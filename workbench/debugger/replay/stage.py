"""What the model's side and the tools' side of a replay share."""

from dataclasses import dataclass, field
from typing import Any

from workbench.conversation.loop import ConversationLoop
from workbench.core.messages import Message
from workbench.core.paths import Path
from workbench.debugger.gate import DebugGate
from workbench.debugger.replay.cursor import Cursor
from workbench.debugger.replay.differences import Difference
from workbench.debugger.replay.feed import Feed
from workbench.debugger.replay.plan import Plan
from workbench.debugger.replay.referee import Referee
from workbench.debugger.replay.stand_in import StandIn
from workbench.debugger.replay.tape import Tape, Turn


@dataclass(slots=True)
class Stage:
    """`unchecked` holds the messages added since the last recorded reply, as (step, recorded, actual). They are all
    that a request can differ by, so no whole request is ever compared.

    `edited` holds the recorded value of each state path that the user has changed during this replay.
    """

    plan: Plan
    loop: ConversationLoop
    gate: DebugGate
    agent: StandIn
    feed: Feed
    referee: Referee
    tape: Tape = field(default_factory=lambda: Tape(False, []))
    cursor: Cursor = field(default_factory=lambda: Cursor(Turn(0)))
    unchecked: list[tuple[int, Message, Message]] = field(default_factory=list)
    edited: dict[Path, Any] = field(default_factory=dict)

    def added(self, step: int, recorded: Message, actual: Message) -> None:
        if not self.agent.live_model and recorded is not actual:
            self.unchecked.append((step, recorded, actual))

    def changed_message(self) -> Difference | None:
        return next(filter(None, (self.referee.comparer.messages(*each) for each in self.unchecked)), None)
