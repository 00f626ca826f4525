"""Breakpoints, and each kind of pause with the decisions that it offers."""

from PySide6.QtCore import QPoint, Qt

from tests.support.terminal import import_chat
from tests.support.window import covers, lines_of, named, put, text_of, until
from workbench.debugger.breakpoints import TITLES
from workbench.debugger.files import export_sessions
from workbench.ui.dialogs.form import Form
from workbench.ui.widgets import TextEdit

PUT = 'put {"path": "count", "value": 2}'


async def break_at(desk, when, subject=""):
    await desk.press("Ctrl+Shift+B")
    await desk.fill({"Pause": when} | ({"Tool or path": subject} if subject else {}))


def card(desk):
    return text_of(desk.window.transcript.card)


async def decide(desk, button):
    await desk.click(named(desk.window.transcript.card, button))


@covers("debug.toggle", "debug.add", "debug.edit", "debug.enable", "debug.remove", "view.focus.Breakpoints")
async def test_breakpoints_come_from_a_call_a_node_and_the_panel(qt_loop, desk):
    window = await desk.shop(PUT)
    panel = window.breakpoints
    await desk.click(desk.row("put("), QPoint(300, 14), button=Qt.MouseButton.RightButton)
    await desk.menu("Break here")
    await desk.node("count")
    await desk.press("F9")
    assert [(point.when, point.subject) for point in panel.breakpoints.all] == [
        ("before_tool", "put"),
        ("state", "count"),
    ]

    await desk.press("Ctrl+9", "Home", "F2")
    form = await desk.fill({"Condition": "args.value >"}, accept=False)
    assert form.error.text() and not form.ok.isEnabled()
    await desk.fill({"Condition": "args.value > 5"})
    await desk.send('put {"path": "count", "value": 3}')
    assert "count" in card(desk) and desk.ran == ["put", "put"]
    await desk.press("F5")
    await desk.choose(panel, "count")
    await desk.run("debug.enable")
    await desk.send('put {"path": "count", "value": 6}')
    assert "Paused before  put" in card(desk) and len(desk.ran) == 2
    await desk.press("F5")
    assert not desk.navigator.activity and desk.tree.tree["count"] == 6

    await desk.click(named(window, "Add breakpoint"))
    await desk.fill({"Pause": "On error", "Tool or path": ""})
    panel = (await desk.reopen()).breakpoints
    assert [line[0] for line in lines_of(panel)] == ["●", "○", "●"]
    await desk.click(panel.viewport(), QPoint(14, 10))
    assert lines_of(panel)[0][0] == "○"
    await desk.press("Del")
    assert len(lines_of(panel)) == 2 and "put" not in str(lines_of(panel))


@covers("debug.pause", "debug.step", "debug.pending", "debug.answer", "debug.fail")
async def test_stepping_offers_every_decision(qt_loop, desk):
    window = await desk.shop()
    editors = window.transcript.card
    await desk.press("F6")
    await desk.send(PUT)
    assert "Paused before the model call" in card(desk) and "Paused" in text_of(window.status)
    await desk.press("F10")
    assert "Paused on the model's reply" in card(desk)
    put(editors.json, '[{"name": "put", "args": {"path": "count", "value": 3}}, {"name": "book"}, {"name": "get"}]')
    await desk.press("F10")

    assert "Paused before  put" in card(desk)
    await desk.press("Ctrl+5")
    assert "The call at step 3" in text_of(window.request) and "unanswered" not in text_of(window.request)
    await desk.press("Ctrl+3", "Ctrl+Shift+D")
    assert editors.json.hasFocus()
    put(editors.json, '{"path": "count", "val')
    await desk.press("F5")
    assert not named(editors, "Run tool").isEnabled() and not desk.ran
    put(editors.json, '{"path": "count", "value": 4}')
    await desk.frame()
    await desk.press("F10")
    assert "Paused after  put" in card(desk) and desk.tree.tree["count"] == 4
    put(editors.text, "changed")
    await desk.press("F10")

    named(editors, "Fail it…").setFocus()
    await desk.press("Return")
    await desk.fill({"Make book fail": "No courier"})
    while "Paused before  get" not in card(desk):
        await desk.press("F10")
    await decide(desk, "Answer for it…")
    await desk.fill({"Answer for get": "by hand"})
    while "Paused before the model" not in card(desk):
        await desk.press("F10")
    await decide(desk, "Answer for it…")
    await desk.fill({"Text": "All done"})
    if desk.navigator.pause:
        await desk.press("F5")

    results = [(message.content, message.result.is_error) for message in desk.branch.messages() if message.result]
    assert results == [("changed", False), ("No courier", True), ("by hand", False)] and desk.ran == ["put"]
    assert desk.row("All done").row.badges == [("edited", "purple")]
    await desk.send("No more stepping")
    assert "re: No more stepping" in desk.chat()


async def test_a_pause_takes_a_state_edit_and_outlasts_a_restart(qt_loop, desk):
    await desk.shop()
    await break_at(desk, "Before tool", "get")
    await desk.send('book {}; get {"key": "count"}')
    await desk.node("count")
    await desk.type("7")
    await desk.press("Return")
    await until(lambda: desk.tree.tree["count"] == 7)

    await desk.reopen()
    await desk.follow("Continue from here")
    assert "Paused before  get" in card(desk)
    await decide(desk, "Run tool")
    assert desk.ran == ["book", "get"] and "7" in desk.branch.messages()[-1].content

    await break_at(desk, "On error")
    await desk.send("break")
    assert "the script broke" in card(desk)
    await decide(desk, "Answer for it…")
    await desk.fill({"Text": "Mended"})
    assert "Mended" in desk.chat()
    await desk.send("fail {}")
    assert "The tool failed." in card(desk)
    await desk.press("Shift+F5")
    await until(lambda: not desk.navigator.activity and not card(desk))


@covers("debug.again")
async def test_a_tool_that_may_have_an_effect_asks_first(qt_loop, desk):
    window = await desk.shop(f"{PUT}; book {{}}")
    await desk.select("book(")
    await desk.press("Ctrl+Shift+R")
    assert "has side effects" in card(desk) and desk.ran == ["put", "book"]
    await decide(desk, "Run tool")
    assert desk.ran == ["put", "book", "book"]

    started = next(step for step in desk.branch.steps(kinds=["tool_started"]))
    desk.navigator.open(desk.branch.fork(started.number))
    await desk.press("F5")
    assert "may already have had its effect" in card(desk)
    await decide(desk, "Run it again")
    assert desk.ran[3:] == ["put"]
    await desk.press("Shift+F5")
    await until(lambda: not desk.navigator.activity)

    await desk.send("wait {}", wait=False)
    await until(lambda: "running…" in desk.chat() and "wait" in desk.ran)
    await desk.press("Esc")
    assert "cancelled" in desk.chat() and not window.commands["debug.stop"].isEnabled()


@covers("file.use_agent", "debug.hooks")
async def test_an_imported_conversation_asks_before_each_tools_first_run(qt_loop, desk):
    await desk.shop()
    desk.navigator.open(desk.navigator.store.open_session(import_chat(desk.folder, "Hi", "Hello", PUT)))
    await desk.run("file.use_agent")
    await desk.pick(desk.folder / "agent.py")
    await desk.press("F5")
    assert "came from elsewhere" in card(desk) and not desk.ran
    await desk.press("F5")
    assert desk.ran == ["put"] and not desk.branch.hooks
    await desk.run("debug.hooks")
    assert desk.branch.hooks and desk.window.commands["debug.hooks"].isChecked()


async def test_stepping_through_a_regenerated_reply_ends_with_its_turn(qt_loop, desk):
    await desk.shop("Hello")
    await break_at(desk, TITLES["before_model"])
    await desk.select("Assistant")
    await desk.run("debug.again")
    desk.window.breakpoints.breakpoints.set([])
    while desk.navigator.pause:
        await desk.press("F10")
    await desk.send("Hello again")
    assert not desk.navigator.activity


async def test_a_key_in_what_is_pending_is_not_shown_and_going_on_edits_nothing(qt_loop, desk, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y-that-must-not-be-shown")
    window = await desk.shop()
    await break_at(desk, TITLES["after_model"])
    await desk.send(f'put {{"path": "count", "value": "{key}"}}')
    shown, pauses = [], 0
    while desk.navigator.pause:
        editors, pauses = (window.transcript.card.text, window.transcript.card.json), pauses + 1
        shown += [card(desk), *(editor.toPlainText() for editor in editors)]
        await desk.run("debug.answer", wait=False)
        form = await until(lambda: next((each for each in window.findChildren(Form) if each.isVisible()), None))
        shown += [editor.toPlainText() for editor in form.findChildren(TextEdit)]
        form.reject()
        await desk.activate()
        await desk.press("F10")
    assert pauses > 3 and key not in "".join(shown) and "[secret:SHOP_API_KEY:" in "".join(shown)
    assert all(step.origin == "live" for step in desk.branch.steps())


async def test_editing_one_argument_leaves_a_masked_key_in_another_as_it_was(qt_loop, desk, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y-that-must-not-be-shown")
    card = (await desk.shop()).transcript.card
    await break_at(desk, TITLES["before_tool"])
    await desk.send(f'put {{"path": "count", "value": "{key}"}}')
    card.json.setPlainText(card.json.toPlainText().replace("count", "tenant"))
    assert card.decision().args == {"path": "tenant", "value": key}


async def test_rewriting_a_reply_leaves_a_masked_key_in_its_call_as_it_was(qt_loop, desk, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y-that-must-not-be-shown")
    await desk.shop()
    await break_at(desk, TITLES["after_model"])
    await desk.send(f'put {{"path": "count", "value": "{key}"}}')
    await desk.run("debug.answer")
    await desk.fill({"Text": "One moment."})
    await until(lambda: desk.ran == ["put"] and desk.navigator.pause)
    view = desk.navigator.pause.point.view
    assert view.state["count"] == key and "One moment." in [message.content for message in view.history.messages]


async def test_a_masked_value_goes_to_the_model_only_once_the_user_agrees(qt_loop, desk):
    await desk.shop(f"My token is ghp_{'n0q7w2e9r4t1y6u3i8o5' * 2}")
    launch, exported = desk.navigator.launch, export_sessions(desk.navigator.store, [desk.branch.ref])
    await desk.run("file.delete")
    await desk.fill()
    await desk.window.transfer.paste(exported.data.decode())
    await desk.window.driver.use(launch)
    await desk.send("What was it?")
    assert "Step 1 holds [redacted]" in card(desk) and "re: What was it?" not in desk.chat()
    await decide(desk, "Send it with the mask")
    assert "re: What was it?" in desk.chat()
