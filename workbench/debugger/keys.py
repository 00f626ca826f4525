"""The keys that a project holds, learnt without running its agent."""

from contextlib import suppress

import dotenv

from workbench.agent.launch import Launch
from workbench.core.secrets import find_secrets
from workbench.store import Store


def protect_project_keys(store: Store) -> None:
    """Never write what is in the .env of the current folder, or of any agent that this store knows."""
    for launch in (Launch(), *map(Launch.decode, store.launches())):
        with suppress(OSError, ValueError):  # A file that cannot be read gives its agent no keys either.
            if file := launch.env_file():
                store.db.secrets.add(find_secrets(dotenv.dotenv_values(file, encoding="utf-8-sig")))
