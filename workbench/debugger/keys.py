"""The keys that a project holds, learnt without running its agent."""

from workbench.agent.launch import Launch
from workbench.store import Store


def protect_project_keys(store: Store) -> None:
    """Never write what is in the .env of the current folder, or of any agent that this store knows."""
    for launch in (Launch(), *map(Launch.decode, store.launches())):
        store.redactor.add(launch.env_keys())
