import json
import math
import os

import keyring
import keyring.backends.null
import pytest

from workbench.agent.models.saved_keys import load_keys, save_key


class Vault(keyring.backends.null.Keyring):
    """Has Windows' limit on an entry, and like it raises an error that is not keyring's."""

    def __init__(self):
        self.entries, self.writes_left = {}, math.inf

    def get_password(self, service, username):
        return self.entries.get((service, username))

    def set_password(self, service, username, password):
        if len(password.encode("utf-16-le")) > 2560:
            raise OSError(1783, "CredWrite")
        self.writes_left -= 1
        if self.writes_left < 0:
            raise keyring.errors.PasswordSetError
        self.entries[service, username] = password

    def delete_password(self, service, username):
        self.entries.pop((service, username), None)


@pytest.fixture
def system_keyring(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    before = keyring.get_keyring()
    keyring.set_keyring(vault := Vault())
    yield vault
    keyring.set_keyring(before)


def test_saved_keys_come_back_under_those_of_the_environment(system_keyring):
    assert save_key("ONE_API_KEY", "first") and save_key("TWO_API_KEY", "second")
    del os.environ["ONE_API_KEY"]
    os.environ["TWO_API_KEY"] = "from the shell"

    load_keys()

    assert (os.environ["ONE_API_KEY"], os.environ["TWO_API_KEY"]) == ("first", "from the shell")


def loaded():
    os.environ.clear()
    load_keys()
    return dict(os.environ)


def test_many_keys_and_a_long_one_join_those_in_a_single_entry(system_keyring):
    old = {"OLD_API_KEY": "o" * 1200}
    system_keyring.entries["workbench", "provider keys"] = json.dumps(old)
    assert loaded() == old
    new = {f"P{number}_API_KEY": str(number) * 164 for number in range(40)} | {"AD_TOKEN": "é" + "t" * 3000}
    assert all(save_key(name, value) for name, value in new.items())
    assert loaded() == old | new


def test_a_replaced_key_leaves_no_part_behind(system_keyring):
    assert save_key("AD_TOKEN", "t" * 3000) and save_key("AD_TOKEN", "short")
    assert loaded() == {"AD_TOKEN": "short"} and len(system_keyring.entries) == 1


@pytest.mark.parametrize("writes", range(4))
def test_a_save_that_fails_keeps_the_old_keys(system_keyring, writes):
    save_key("AD_TOKEN", "t" * 3000)
    before, system_keyring.writes_left = dict(system_keyring.entries), writes
    assert not save_key("AD_TOKEN", "u" * 3000)
    assert system_keyring.entries == before and loaded() == {"AD_TOKEN": "t" * 3000}


def test_keys_can_be_saved_again_after_a_part_is_lost(system_keyring):
    save_key("AD_TOKEN", "t" * 3000)
    del system_keyring.entries[next(iter(system_keyring.entries))]
    assert loaded() == {}
    assert save_key("ONE_API_KEY", "first") and loaded() == {"ONE_API_KEY": "first"}
