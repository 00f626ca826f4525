"""The reply or result that is not a step yet."""

import asyncio
from contextlib import suppress

from workbench.conversation.ledger import Ledger
from workbench.core.deltas import Delta
from workbench.core.errors import StoreError
from workbench.core.messages import Message, Part, Reasoning, Text
from workbench.core.steps import MODEL, ModelReplied, ToolFinished

_SAVE_AFTER = 0.25


class Draft:
    """Gathers a streaming reply, or holds a finished one at the gate, and keeps it in the ledger meanwhile."""

    def __init__(self, ledger: Ledger | None) -> None:
        self.stored = False
        self._ledger = ledger
        self._timer: asyncio.TimerHandle | None = None
        self._pieces: dict[str, list[str]] = {}
        self._whole: ModelReplied | ToolFinished | None = None

    def add(self, delta: Delta) -> None:
        self._pieces.setdefault(delta.kind, []).append(delta.text)
        self._save_soon()

    def hold(self, step: ModelReplied | ToolFinished) -> None:
        self._whole = step
        self._save_soon()

    def take(self) -> ModelReplied | ToolFinished | None:
        """What there is so far, leaving the draft empty."""
        step = self._step()
        self.drop()
        return step

    def drop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._pieces, self._whole, self.stored = None, {}, None, False

    def _step(self) -> ModelReplied | ToolFinished | None:
        if self._whole or not self._pieces:
            return self._whole
        kinds = (("reasoning", Reasoning), ("text", Text))
        parts: list[Part] = [part("".join(self._pieces[kind])) for kind, part in kinds if kind in self._pieces]
        return ModelReplied(message=Message("assistant", tuple(parts)), finish="interrupted", by=MODEL)

    def _save_soon(self) -> None:
        if self._ledger and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SAVE_AFTER, self._save)

    def _save(self) -> None:
        self._timer = None
        if self._ledger and (step := self._step()):
            with suppress(StoreError):  # The write of the final step meets the same fault, and reports it.
                self._ledger.draft(step)
                self.stored = True
