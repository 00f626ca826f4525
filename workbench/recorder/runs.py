"""Which sessions one start of a program made, so that a replay of one can serve its sub-agents too."""

from workbench.core.commands import ATTACHED
from workbench.store import Session, Store


def join_run(store: Store, first: str, ref: str) -> None:
    store.save_setting(f"run of:{ref}", first)
    store.save_setting(f"run:{first}", [*(store.setting(f"run:{first}") or []), ref])


def run_of(store: Store, session: Session) -> list[Session]:
    """Every branch of a session's run, in the order in which they answer equal requests."""
    refs = store.setting(f"run:{store.setting(f'run of:{session.root_ref}')}") or [session.root_ref]
    if session.agent == ATTACHED:  # The same address may have served many starts of the program.
        place = refs.index(session.root_ref)
        refs = refs[place:] + refs[:place]
    branches = []
    for root in filter(None, map(store.find_session, refs)):
        infos = sorted(root.branches(), key=lambda info: info.ref != session.ref)
        branches += [store.open_session(info.ref) for info in infos]
    return branches
