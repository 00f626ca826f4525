"""The replies and results that are not steps yet."""

import asyncio
from contextlib import suppress
from typing import TypeAlias

from workbench.conversation.calls import Call, under
from workbench.conversation.ledger import Ledger
from workbench.core.deltas import Delta
from workbench.core.errors import StoreError
from workbench.core.messages import Message, Part, Reasoning, Text
from workbench.core.steps import MODEL, ModelReplied, ToolFinished

Draft: TypeAlias = ModelReplied | ToolFinished
_SAVE_AFTER = 0.25


class Drafts:
    """For each call, a reply that is streaming or an outcome that is held at the gate. The ledger keeps a copy."""

    def __init__(self, ledger: Ledger | None) -> None:
        self.stored: set[Call] = set()
        self._ledger = ledger
        self._timer: asyncio.TimerHandle | None = None
        self._pieces: dict[Call, dict[str, list[str]]] = {}
        self._whole: dict[Call, Draft] = {}

    def add(self, call: Call, delta: Delta) -> None:
        self._pieces.setdefault(call, {}).setdefault(delta.kind, []).append(delta.text)
        self._save_soon()

    def hold(self, call: Call, step: Draft) -> None:
        self._whole[call] = step
        self._save_soon()

    def take(self, call: Call) -> Draft | None:
        """What there is so far, which is then no longer a draft."""
        step = self._step(call)
        self.drop(call)
        return step

    def drop(self, call: Call) -> None:
        self._pieces.pop(call, None)
        self._whole.pop(call, None)
        self.stored.discard(call)
        if self._timer and not (self._pieces or self._whole):
            self._timer.cancel()
            self._timer = None

    def _step(self, call: Call) -> Draft | None:
        if call in self._whole or call not in self._pieces:
            return self._whole.get(call)
        pieces, kinds = self._pieces[call], (("reasoning", Reasoning), ("text", Text))
        parts: list[Part] = [part("".join(pieces[kind])) for kind, part in kinds if kind in pieces]
        reply = ModelReplied(message=Message("assistant", tuple(parts)), finish="interrupted", by=MODEL)
        return under(call.parent, reply)

    def _save_soon(self) -> None:
        if self._ledger and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SAVE_AFTER, self._save)

    def _save(self) -> None:
        self._timer, calls = None, list(self._pieces | self._whole)
        if self._ledger:
            with suppress(StoreError):  # The write of the final step meets the same fault, and reports it.
                self._ledger.draft([step for call in calls if (step := self._step(call))])
                self.stored.update(calls)
