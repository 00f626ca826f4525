"""What the window leaves undone so as to stay quick."""

import gc
import subprocess
import sys

from tests.support.storage import begin, say
from tests.support.window import until
from workbench.debugger import forks, requests
from workbench.ui.garbage import collect_when_idle


def test_the_window_starts_without_what_only_a_turn_or_a_hidden_tab_needs():
    program = "import sys, workbench.cli.app, workbench.ui.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    late = {"conversation.loop", "conversation.handlers", "core.wire", "formats", "recorder", "debugger.replay"}
    assert not loaded & {"sqlite_utils", "markdown_it", "pygments", *(f"workbench.{name}" for name in late)}


async def test_full_collections_wait_until_the_window_is_idle(qt_loop, desk):
    window, thresholds = await desk.shop(), gc.get_threshold()

    def full_collections():
        return gc.get_stats()[2]["collections"]

    try:
        idle, before = collect_when_idle(window), full_collections()
        kept = [[] for _ in range(1_000_000)]
        assert kept and full_collections() == before
        idle.setInterval(1)
        desk.bench.refresh()
        await until(lambda: full_collections() > before)
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)


async def test_a_running_branch_is_not_asked_whether_it_can_go_on(qt_loop, desk, monkeypatch):
    await desk.shop("Hello", "Hello again")
    asked_while_running = []
    monkeypatch.setattr(forks, "can_go_on", lambda _: asked_while_running.append(bool(desk.bench.activity)))
    await desk.run("replay.run", wait=False)
    await until(lambda: desk.bench.refresh() or desk.notice)
    assert asked_while_running and not any(asked_while_running)


async def test_the_request_of_a_short_but_heavy_session_is_built_elsewhere(qt_loop, desk, store, monkeypatch):
    say(session := begin(store), "word " * 200_000)
    window = await desk.open(ref=session.ref)
    monkeypatch.setattr(requests, "build_request", None)
    window.docks.bring(window.request)
    assert len((await until(lambda: window.request.report)).sent) > 1_000_000
