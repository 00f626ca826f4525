import os

import keyring
import keyring.backends.null
import pytest

from workbench.agent.keys import load_keys, save_key


class Remembering(keyring.backends.null.Keyring):
    stored = None

    def get_password(self, service, username):
        return self.stored

    def set_password(self, service, username, password):
        self.stored = password


@pytest.fixture
def system_keyring(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    before = keyring.get_keyring()
    keyring.set_keyring(Remembering())
    yield
    keyring.set_keyring(before)


def test_saved_keys_come_back_under_those_of_the_environment(system_keyring):
    assert save_key("ONE_API_KEY", "first") and save_key("TWO_API_KEY", "second")
    del os.environ["ONE_API_KEY"]
    os.environ["TWO_API_KEY"] = "from the shell"

    load_keys()

    assert (os.environ["ONE_API_KEY"], os.environ["TWO_API_KEY"]) == ("first", "from the shell")
