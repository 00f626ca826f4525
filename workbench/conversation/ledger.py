"""The seam between a conversation and whatever stores it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager

from workbench.core.keys.redactor import Redactor
from workbench.core.steps import Step


class Ledger(ABC):
    """An `on_steps` handler that can also be read back. It runs after all other handlers, as the commit point."""

    @abstractmethod
    def __call__(self, steps: Sequence[Step], /) -> None:
        """Append steps, all or none. They must follow the last stored step."""

    @abstractmethod
    def since(self, number: int) -> list[Step]:
        """A page of the stored steps from a number on; empty at the end."""

    @abstractmethod
    def holding(self) -> AbstractContextManager[None]:
        """Keep other writers out for a turn, and sync to disk at its end."""

    @abstractmethod
    def draft(self, steps: Sequence[Step]) -> None:
        """Keep the steps to append if this process dies before it has written the final ones."""

    @property
    @abstractmethod
    def redactor(self) -> Redactor:
        """The keys that are stored as references."""

    @property
    @abstractmethod
    def ref(self) -> str: ...

    @property
    @abstractmethod
    def runs_hooks(self) -> bool:
        """Whether the agent's hooks may run on this branch."""
