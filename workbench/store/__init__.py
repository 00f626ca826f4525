"""SQLite persistence.

A *session* is a tree of branches; a `Session` object is one of those branches, read from step 0 through its
ancestors. A *ref* names one: `3fa85f64` is a session's main branch and `3fa85f64.2` its second. The main branch is
the first, until a log that is imported again has gone another way; the first is then `3fa85f64.1`. The *holder* of a
branch is the process that is running a turn on it.
"""

from workbench.store.session import Session
from workbench.store.store import Store, default_path, open_store

__all__ = ["Session", "Store", "default_path", "open_store"]
