"""The database and its side files are neither written over nor imported, by whatever name."""

import pytest

from tests.support.storage import dump
from tests.support.terminal import cli, import_chat
from workbench import open_store


@pytest.mark.parametrize("command", ["export REF -o", "save-test REF -o", "import"])
@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
@pytest.mark.parametrize("ending", ["", "-wal", "-shm"])
def test_a_link_to_one_of_the_files_is_refused(store, tmp_path, command, link, ending):
    ref = import_chat(tmp_path, "Hi", "Hello")
    before = dump(store.path)
    getattr(file := tmp_path / "a.replay.json", link)(f"{store.path}{ending}")
    cli(*command.replace("REF", ref).split(), file).refused("a.replay.json is", "database itself")
    assert dump(store.path) == before


@pytest.mark.parametrize("name", ["real.db", "real.db-wal", "real.db-journal", "alias/real.db-journal"])
def test_a_database_that_is_named_by_a_link_is_known_by_its_real_name(tmp_path, name):
    open_store(tmp_path / "real.db").close()
    (tmp_path / "workbench.db").symlink_to("real.db")
    (tmp_path / "alias").symlink_to(tmp_path)
    ref = import_chat(tmp_path, "Hi", "Hello")
    cli("export", ref, "-o", tmp_path / name).refused("database itself")
    assert cli("export", ref, "-o", tmp_path / "real.db.json").code == 0
