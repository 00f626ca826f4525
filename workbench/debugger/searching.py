"""Searching from an event loop that must not stall: heavy work goes to a process of its own."""

from workbench.debugger.jobs import Job
from workbench.store import Store, search


async def find_messages(store: Store, text: str, limit: int) -> list[search.Hit]:
    hits = search.search_if_light(store.db, text, limit)
    return await Job(store).run(Store.search, text, limit) if hits is None else hits


def _index(store: Store) -> None:
    search.index_backlog(store.db, at_least=1)


async def catch_up(store: Store) -> None:
    """Bring the index up to date, if that would be too much for the next search to do."""
    if search.is_behind(store.db):
        await Job(store).run(_index)
