"""The window meets its own database as a file: in the file dialog, dropped on it, or as the place to save to."""

import pytest
from PySide6.QtWidgets import QFileDialog, QFileSystemModel

from tests.store.test_locks import elsewhere
from tests.support.storage import dump
from tests.support.window import until
from tests.ui.test_files import chat, drop


async def note(desk, text):
    await desk.select("Hello")
    await desk.press("Ctrl+Shift+M")
    await desk.fill({"Note on step 2": text})


def notes(desk):
    """As another process finds them."""
    query = "print(*sqlite3.connect(path).execute('SELECT group_concat(text) FROM notes').fetchone())"
    return elsewhere(desk.navigator.store.path, query)


async def open_through_the_dialog(desk, text):
    file = desk.file(chat(text), f"{text}.json")
    await desk.press("Ctrl+O")
    dialog = await desk.dialog(QFileDialog)
    dialog.setDirectory(str(desk.folder))
    listing = dialog.findChild(QFileSystemModel)
    await until(lambda: listing.rowCount(listing.index(str(desk.folder))) == len(list(desk.folder.iterdir())))
    await until(lambda: "sqlite" in listing.type(listing.index(str(desk.navigator.store.path))).lower())
    await desk.pick(file)


async def test_nothing_is_lost_when_the_file_dialog_lists_the_database(qt_loop, desk):
    await desk.show("Hi", "Hi")
    await open_through_the_dialog(desk, "Hello")
    assert "re: Hello" in desk.chat()
    await note(desk, "kept")
    assert notes(desk) == "kept"
    await open_through_the_dialog(desk, "Again")
    path = desk.navigator.store.path
    await desk.close()
    sessions, *_, stored_notes = dump(path)
    assert (len(sessions), len(stored_notes)) == (3, 1)


async def test_the_database_dropped_on_the_window_is_refused_and_nothing_is_lost(qt_loop, desk):
    window = await desk.show("Hi", "Hello")
    for ending in ("", "-wal", "-shm"):
        await drop(desk, f"{desk.navigator.store.path}{ending}", window.transcript)
        assert f"workbench.db{ending} is" in desk.notice and "database itself" in desk.notice
    assert notes(desk) == "None"
    await note(desk, "kept")
    assert notes(desk) == "kept"


@pytest.mark.parametrize("command", ["file.export", "replay.save_test"])
async def test_nothing_is_saved_over_the_log(qt_loop, desk, command):
    await desk.show("Hi", "Hello")
    await note(desk, "kept")
    (link := desk.folder / "out.replay.json").symlink_to(f"{desk.navigator.store.path}-wal")
    await desk.run(command)
    await desk.fill()
    (await desk.dialog(QFileDialog)).setOption(QFileDialog.Option.DontConfirmOverwrite)
    await desk.pick(link)
    assert "database itself" in desk.notice and notes(desk) == "kept"
