"""Regenerate window.png: the example, its fee corrected on a branch, paused before the refund.

Run it with a display, or under xvfb-run.
"""

import asyncio
import tempfile
from pathlib import Path

import qasync
from PySide6.QtWidgets import QApplication

from workbench.debugger.breakpoints import Breakpoint
from workbench.debugger.edits import Edit
from workbench.store import Store, open_store
from workbench.ui.app import open_window
from workbench.ui.opening import Opening

FEE = ("refund", "fee_pct")


async def photograph(store: Store) -> None:
    store.save_setting("window:theme", "dark")
    window = open_window(store, Opening())
    navigator, driver = window.navigator, window.driver
    window.resize(1440, 900)
    await window.tasks.wait()
    window.docks.reset()
    window.hint.follow("")
    navigator.jump(driver.branch.blame(FEE)[0].step)
    await driver.edit(Edit.setting([(FEE, 15)]))
    driver.branch.name = "fee fixed"
    await driver.go_on()
    navigator.refresh()
    points = [Breakpoint("before_tool", "issue_refund", "args.amount > 100"), Breakpoint("state", "refund.fee_pct")]
    navigator.debugger.breakpoints(driver.branch).set([*points, Breakpoint("error", enabled=False)])
    window.tasks.spawn(driver.send("Go ahead.", print), "agree to the refund")
    while not navigator.pause:
        await asyncio.sleep(0.05)
    window.state.tree.choose(FEE)
    window.transcript.setFocus()
    await asyncio.sleep(1)
    window.grab().save(str(Path(__file__).with_name("window.png")))
    window.close()
    await window.aclose()


if __name__ == "__main__":
    app = QApplication([])
    app.setQuitOnLastWindowClosed(False)
    with (
        tempfile.TemporaryDirectory() as folder,
        open_store(Path(folder, "example.db")) as store,
        asyncio.Runner(loop_factory=lambda: qasync.QEventLoop(app)) as runner,
    ):
        runner.run(photograph(store))
