"""What a branch's steps add up to. Advancing is constant work, and earlier views stay as they were."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from workbench.core.changes import Change, apply_changes
from workbench.core.history import History, Messages
from workbench.core.steps import MAIN, CallEnded, Scope, Started, StateChanged, Step
from workbench.core.totals import Totals
from workbench.core.values import EMPTY, Tree, freeze


class View(msgspec.Struct):
    """The run as one agent has it: the state and the totals of all, and that agent's own `history`.

    `length` counts steps. `masks` are those of all the steps. `others` are the histories of the other agents at work.
    """

    length: int = 0
    state: Tree = msgspec.field(default_factory=lambda: EMPTY)
    metadata: Tree = msgspec.field(default_factory=lambda: EMPTY)
    totals: Totals = msgspec.field(default_factory=Totals)
    masks: frozenset[str] = frozenset()
    agent: int = MAIN
    history: History = msgspec.field(default_factory=History)
    others: dict[int, History] = {}
    trail: list[Step] = []

    @property
    def messages(self) -> Messages:
        return self.history.messages

    def steps(self, start: int = 0) -> list[Step]:
        return self.trail[start : self.length]

    def steps_back(self) -> Iterator[Step]:
        return (self.trail[number] for number in reversed(range(self.length)))

    def of(self, agent: int) -> "View":
        """The same moment, as another agent has it."""
        if agent == self.agent:
            return self
        others = self.others | {self.agent: self.history}
        return replace(self, agent=agent, history=others.pop(agent, None) or self._read_back(agent), others=others)

    def _read_back(self, agent: int) -> History:
        """The history of an agent that has ended is not kept, as a run may have any number of them."""
        history = History()
        for step in self.trail[agent : self.length]:
            if step.agent == agent:
                history.take(step)
        return history

    def after(self, *steps: Step) -> "View":
        """The changes of all the steps are applied together, so a large container is copied once."""
        new = replace(self, totals=replace(self.totals), history=replace(self.history))
        if len(self.trail) != self.length:  # Another view has already grown the shared list.
            new.trail = self.steps()
        changes: dict[Scope, list[Change]] = {}
        for step in steps:
            new.totals.add(step)
            if step.masks:
                new.masks = new.masks.union(step.masks)
            if isinstance(step, StateChanged):
                changes.setdefault(step.scope, []).extend(map(_frozen, step.changes))
            elif isinstance(step, Started):
                new.state, new.metadata = freeze(step.state), freeze(step.metadata)
            else:
                new._take(step)
            new.trail.append(step)
            new.length += 1
        for scope, made in changes.items():
            setattr(new, scope, apply_changes(getattr(new, scope), made))
        return new

    def _take(self, step: Step) -> None:
        if isinstance(step, CallEnded):
            self.others = {agent: history for agent, history in self.others.items() if agent != step.call}
        elif step.agent == self.agent:
            self.history.take(step)
        else:
            history = replace(self.others.get(step.agent) or self._read_back(step.agent))
            history.take(step)
            self.others = self.others | {step.agent: history}


def _frozen(change: Change) -> Change:
    frozen = change.new if change.new is UNSET else freeze(change.new)
    return change if frozen is change.new else Change(change.path, change.old, frozen)


def fold(steps: Iterable[Step], view: View | None = None) -> View:
    view = view or View()
    return view.after(*given) if (given := list(steps)) else view
