"""The store's slow work, for an event loop that must not stall: it goes to a process of its own."""

from workbench.core.errors import WorkbenchError
from workbench.debugger.jobs import Job
from workbench.store import Store, erasing, search


async def find_messages(store: Store, text: str, limit: int) -> list[search.Hit]:
    hits = search.search_if_light(store.db, text, limit)
    return await Job(store).run(Store.search, text, limit) if hits is None else hits


def _catch_up(store: Store) -> None:
    erasing.finish(store.db)
    search.index_backlog(store.db, at_least=1)


async def catch_up(store: Store) -> None:
    """Finish erasing and indexing. Either may hold the write lock for long, so a write from here calls them off."""
    db = store.db
    if db.on_locked or not (erasing.is_unfinished(db) or search.is_behind(db)):
        return
    job = Job(store)
    db.on_locked = job.abort
    try:
        await job.run(_catch_up)
    except WorkbenchError:
        if not job.aborted:
            raise
    finally:
        db.on_locked = None
