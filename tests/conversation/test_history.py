import dataclasses
import subprocess
import sys
from importlib.resources import files

import pytest

import workbench
from tests.support.scripts import refuse, said
from workbench import HistoryHandlers, InputError, LoopHandlers, combine_handlers, create_conversation_history

HELLO = {"role": "user", "content": "Hello"}


async def test_messages_are_kept_filtered_counted_and_cleared():
    events = []

    async def added(message):
        events.append((message.role, len(history.get_messages())))

    handlers = HistoryHandlers(on_message_added=added, on_messages_cleared=lambda: events.append("cleared"))
    history = create_conversation_history("Sell tickets.", handlers=handlers)
    assert not history.has_messages()
    await history.add_message(HELLO)
    await history.add_message({"role": "assistant", "content": "Where to?"})
    await history.add_tool_response("c1", "fares", {"Ghent": 9})
    talk = [("user", "Hello"), ("assistant", "Where to?"), ("tool", '{"Ghent": 9}')]
    assert said(history.get_messages()) == [("system", "Sell tickets."), *talk]
    assert said(history.get_non_system_messages()) == talk
    result = history.get_last_message_by_role("tool")
    assert (result.tool_call_id, result.tool_name) == ("c1", "fares")
    assert (history.get_message_count_by_role("user"), history.has_messages()) == (1, True)
    await history.clear()
    assert said(history.get_messages()) == [("system", "Sell tickets.")]
    assert history.get_last_message_by_role("user") is None
    assert events == [("user", 2), ("assistant", 3), ("tool", 4), "cleared"]


async def test_a_reader_cannot_change_what_is_stored():
    history = create_conversation_history()
    await history.add_message({"role": "assistant", "tool_calls": [{"name": "find", "args": {"ids": [1]}}]})
    message = history.get_messages().pop()
    with pytest.raises(AttributeError):
        message.role = "user"
    with pytest.raises(TypeError):
        message.tool_calls[0].args["ids"].append(2)
    assert history.get_messages() == [message]


async def test_a_handler_that_raises_undoes_the_change():
    handlers = HistoryHandlers(on_message_added=lambda m: m.role == "tool" and refuse(), on_messages_cleared=refuse)
    history = create_conversation_history(handlers=handlers)
    await history.add_message(HELLO)
    for change in (history.add_tool_response("c1", "fares", "9"), history.clear()):
        with pytest.raises(OSError, match="down"):
            await change
    await history.add_message(HELLO)
    assert said(history.get_messages()) == [("user", "Hello")] * 2


@pytest.mark.parametrize("bad", ["Hi", {"content": "Hi"}, {"role": "bot"}, {"role": "tool"}, HELLO | {"content": 5}])
async def test_a_bad_message_is_refused(bad):
    history = create_conversation_history()
    with pytest.raises(InputError, match="message"):
        await history.add_message(bad)
    assert not history.has_messages()


async def test_a_primitive_is_varied_by_composition():
    base = create_conversation_history()
    loud = dataclasses.replace(base, add_message=lambda text: base.add_message(HELLO | {"content": text.upper()}))
    await loud.add_message("hey")
    assert said(loud.get_messages()) == [("user", "HEY")]


async def test_combined_handlers_both_run_in_order():
    order = []
    first, second = (HistoryHandlers(on_message_added=lambda _, n=n: order.append(n)) for n in (1, 2))
    await create_conversation_history(handlers=combine_handlers(first, second)).add_message(HELLO)
    assert order == [1, 2]
    with pytest.raises(InputError, match="Cannot combine"):
        combine_handlers(first, LoopHandlers())
    with pytest.raises(InputError, match="must be HistoryHandlers here, not dict"):
        create_conversation_history(handlers={"on_message_added": print})


def test_the_primitives_load_nothing_heavy():
    program = """
import sys, workbench as w
w.create_conversation_history(), w.create_conversation_context(), w.create_conversation_manager()
loop = w.create_conversation_loop(agent=w.create_agent(name="a", model="openai/gpt-4.1-mini"))
w.create_conversation_duplex(loop)
print(sorted({"PySide6", "litellm", "pydantic", "sqlite_utils", "sqlite3", "mcp", "httpx"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_every_public_name_exists_and_is_typed():
    assert all(getattr(workbench, name) for name in workbench.__all__)
    assert files("workbench").joinpath("py.typed").is_file()
