"""SQLite persistence.

A *session* is a tree of *branches*. A *ref* names one: `3fa85f64` is a session's main branch and `3fa85f64.2` its
second. The main branch is the first, until a log that is imported again has gone another way; the first is then
`3fa85f64.1`. The process that is running a turn on a branch has its *lease*.
"""

from workbench.store.branch import Branch
from workbench.store.store import Store, default_path, open_store

__all__ = ["Branch", "Store", "default_path", "open_store"]
