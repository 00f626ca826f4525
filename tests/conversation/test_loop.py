import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scripts import call, refuse, results, said, scripted, steps_of
from workbench import (
    ConflictError,
    FormatError,
    HistoryHandlers,
    InputError,
    LoopHandlers,
    ManagerHandlers,
    Message,
    ModelError,
    Reasoning,
    ToolContext,
    combine_handlers,
    create_conversation_loop,
    open_store,
    text_message,
)


async def note(ctx: ToolContext, value: object) -> str:
    await ctx.update_context({"notes": [*ctx.context.get("notes", []), value]})
    return "noted"


def noting(*replies, **options):
    return create_conversation_loop(agent=scripted(*replies, tools=[note]), **options)


def counts(loop):
    analytics = loop.get_analytics()
    return analytics.message_count, analytics.tool_call_count, analytics.turn_count


async def test_a_turn_runs_rounds_of_calls_in_order():
    loop = noting([call("note", value=1), call("note", value=2)], call("note", value=3), "Three notes")
    reply = await loop.send_message("Take notes")
    assert (reply.content, reply.stop_reason) == ("Three notes", "done")
    assert loop.get_state() == {"notes": [1, 2, 3]}
    assert counts(loop) == (7, 3, 1)
    assert {step.by for step in steps_of(loop, "state")} == {"note"}


async def test_progress_tells_the_whole_turn():
    updates = []
    loop = noting([Reasoning("Hm"), call("note", value=1)], ["No", "ted"], ModelError("No"), on_progress=updates.append)
    await loop.send_message("Go")
    with pytest.raises(ModelError):
        await loop.send_message("Again")
    assert [(update.type, update.message) for update in updates] == [
        ("thinking", ""),
        ("reasoning_delta", "Hm"),
        ("tool_start", "note"),
        ("state_update", "notes"),
        ("tool_result", "note"),
        ("thinking", ""),
        ("text_delta", "No"),
        ("text_delta", "ted"),
        ("finished", "Noted"),
        ("thinking", ""),
        ("error", "No"),
    ]
    assert (await loop.resume()).content == "Done"
    assert counts(loop)[2] == 2


async def test_the_life_of_a_conversation():
    events = []
    handlers = LoopHandlers(
        on_conversation_started=lambda info: events.append((info.session_id, info.user_id)),
        on_message_sent=lambda text, _: events.append(text),
        on_response_received=lambda response, _: events.append(response.content),
        on_conversation_ended=lambda summary, _: events.append(summary.message_count),
    )
    agent = scripted("One", "Two", context={"user": {"id": "u7"}}, metadata={"desk": 1})
    loop = create_conversation_loop(agent=agent, handlers=handlers)
    await loop.send_message("A")
    await loop.send_message("B")
    await loop.update_state("user.id", "u8")
    await loop.update_metadata("mood", "calm")
    await loop.end_conversation()
    await loop.end_conversation()
    assert events == [(loop.get_session_id(), "u7"), "A", "One", "B", "Two", 4]
    assert loop.get_analytics() == loop.get_analytics()
    assert not loop.get_analytics().is_active
    with pytest.raises(InputError, match="has ended"):
        await loop.send_message("C")
    await loop.reset_conversation()
    assert (counts(loop), loop.get_user_id(), loop.get_metadata()) == ((0, 0, 0), "u7", {"desk": 1})
    await loop.send_message("C")
    assert said(loop.get_messages()) == [("user", "C"), ("assistant", "Done")]


async def test_a_conversation_resumes_from_your_own_database_without_saving_it_again():
    rows = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    handlers = LoopHandlers(
        on_conversation_started=lambda _: {"initial_messages": rows, "initial_state": {"user.name": "Ines"}},
        manager=ManagerHandlers(history=HistoryHandlers(on_message_added=rows.append)),
    )
    for total in (3, 5):
        loop = noting(lambda request: f"{len(request.messages)} {request.state['user']['name']}", handlers=handlers)
        assert (await loop.send_message("More")).content == f"{total} Ines"
        assert len(rows) == total + 1


@pytest.mark.parametrize("bad", ["", " \n", None, 5, Message("user"), text_message("assistant", "Hi")])
async def test_an_empty_or_foreign_message_is_refused(bad):
    loop = noting()
    with pytest.raises(InputError):
        await loop.send_message(bad)
    assert not loop.has_messages()


async def test_overlapping_sends_run_in_order():
    async def echo(request):
        for _ in range(9 - len(request.messages)):
            await asyncio.sleep(0)
        return request.messages[-1].content.upper()

    loop = noting(echo, echo, echo)
    await asyncio.gather(*map(loop.send_message, "abc"))
    assert "".join(message.content for message in loop.get_messages()) == "aAbBcC"


async def test_a_handler_that_sends_is_refused_rather_than_left_waiting():
    loop = noting(handlers=LoopHandlers(on_message_sent=lambda *_: loop.send_message("Again")))
    with pytest.raises(InputError, match="its own turn"):
        await loop.send_message("Go")
    assert not loop.has_messages()


async def test_the_round_limit_leaves_a_valid_history_and_says_so():
    requests = []
    agent = scripted(*[call("note", value=n) for n in range(3)], tools=[note], requests=requests)
    loop = create_conversation_loop(agent=agent, max_tool_rounds=2)
    reply = await loop.send_message("Go")
    assert (reply.stop_reason, "2 tool rounds" in reply.content) == ("max_tool_rounds", True)
    assert [result.is_error for result in results(loop)] == [False, False, True]
    await loop.send_message("Go on")
    assert (loop.get_state(), requests[-1].repairs) == ({"notes": [0, 1]}, ())


json_values = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["send", "edit", "label", "count", "reset"]), json_values), max_size=6))
def test_export_then_import_is_the_identity(actions):
    async def check():
        first = noting(*[r for kind, value in actions if kind == "send" for r in (call("note", value=value), "Ok")])
        for kind, value in actions:
            match kind:
                case "send":
                    await first.send_message(repr(value))
                case "edit":
                    await first.update_state("a.b", value)
                case "label":
                    await first.update_metadata("label", value)
                case "count":
                    first.increment_tool_call_count(2)
                case "reset":
                    await first.reset_conversation()
        second = noting()
        await second.import_conversation(first.export_conversation())
        assert second.export_conversation() == first.export_conversation()
        assert (second.get_messages(), counts(second)) == (first.get_messages(), counts(first))
        assert (second.get_state(), second.get_metadata()) == (first.get_state(), first.get_metadata())

    asyncio.run(check())


async def test_an_import_replaces_a_stored_conversation_and_a_bad_one_changes_nothing():
    source = noting(call("note", value=1))
    await source.send_message("Go")
    with open_store() as store:
        session = store.create_session()
        loop = noting(call("note", value="old"), handlers=session.handlers)
        await loop.send_message("Earlier")
        with pytest.raises(FormatError, match="Not valid JSON"):
            await loop.import_conversation(source.export_conversation()[:-9])
        assert session.state() == {"notes": ["old"]}
        await loop.import_conversation(json.loads(source.export_conversation()))
        assert (session.messages(), session.state(), counts(loop)) == (source.get_messages(), {"notes": [1]}, (4, 1, 1))
        assert (await loop.send_message("More")).content == "Done"


async def test_odd_text_is_saved_and_exported():
    odd = "half \ud83d nul \0 שלום List<String> <thinking>"
    clean = odd.replace("\ud83d", "\ufffd")
    with open_store() as store:
        session = store.create_session()
        loop = noting(call("note", value=odd), odd, handlers=session.handlers)
        await loop.send_message(odd)
        other = noting()
        await other.import_conversation(loop.export_conversation())
        for messages, state in ((session.messages(), session.state()), (other.get_messages(), other.get_state())):
            assert (messages[0].content, messages[-1].content, state) == (clean, clean, {"notes": [clean]})


async def test_a_key_is_in_no_export_or_database(tmp_path):
    key = "made-up-0123456789abcdef"
    with open_store(tmp_path / "k.db") as store:
        agent = scripted(call("note", value=key), tools=[note], model_options={"api_key": key})
        loop = create_conversation_loop(agent=agent, handlers=store.create_session().handlers)
        await loop.send_message(f"Use {key}")
    assert key not in loop.export_conversation()
    assert not any(key.encode() in file.read_bytes() for file in tmp_path.glob("k.db*"))


async def test_an_agent_made_anew_for_each_turn_loses_nothing():
    with open_store() as store:
        ref = store.create_session().ref
    for turn in range(3):
        with open_store() as store:
            agent = scripted(call("note", value=turn), tools=[note], context={"notes": ["seed"]})
            loop = create_conversation_loop(agent=agent, handlers=store.open_session(ref).handlers)
            await loop.send_message("Go")
    assert (loop.get_state(), counts(loop)) == ({"notes": ["seed", 0, 1, 2]}, (12, 3, 3))


async def test_an_idle_loop_takes_in_others_edits_and_a_running_one_refuses_them():
    async def meddle(request):
        with pytest.raises(ConflictError, match="A turn is running"):
            await other.update_state("fee", 3)
        return str(request.state["fee"])

    with open_store() as store:
        session = store.create_session()
        loop = noting("Hi", meddle, handlers=session.handlers)
        await loop.send_message("Hello")
        other = noting(handlers=store.open_session(session.ref).handlers)
        await other.update_state("fee", 2)
        assert (await loop.send_message("Fee?")).content == "2"


async def test_a_reply_that_a_handler_refused_does_not_come_back_from_the_store():
    async def veto(_):
        while session.writer.read_drafts() == []:
            await asyncio.sleep(0.02)
        refuse()

    with open_store() as store:
        session = store.create_session()
        mine = LoopHandlers(manager=ManagerHandlers(on_agent_response_processed=veto))
        with pytest.raises(OSError, match="down"):
            await noting(handlers=combine_handlers(mine, session.handlers)).send_message("Go")
        assert said(store.open_session(session.ref).messages()) == [("user", "Go")]
