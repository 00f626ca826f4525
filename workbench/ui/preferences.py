"""What the window remembers between runs: its layout, its theme, and what was used last."""

from contextlib import suppress
from typing import Any

from workbench.core.errors import StoreError
from workbench.store import Store

_MOST_RECENT = 8


class Preferences:
    def __init__(self, store: Store) -> None:
        self._store = store

    def remember(self, key: str, value: Any) -> None:
        """Save a preference. One that cannot be saved is not worth an error."""
        with suppress(StoreError):
            self._store.save_setting(f"window:{key}", value)

    def recall(self, key: str) -> Any:
        return self._store.setting(f"window:{key}")

    def remember_recent(self, kind: str, item: Any) -> None:
        others = [other for other in self.recall(kind) or [] if other != item]
        self.remember(kind, [item, *others][:_MOST_RECENT])
