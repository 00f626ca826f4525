import asyncio
import dataclasses
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.scripts import refuse
from workbench import ContextHandlers, InputError, StateError, create_conversation_context, open_store


async def test_nested_state():
    context = create_conversation_context()
    assert context.get_user_id() is None
    await context.update_state("user.id", "u7")
    await context.update_states({"user.alerts.sms": False, r"hosts.a\.b": 1, ("tags",): ["x"], "tags.1": "y"})
    assert context.get_state() == {
        "user": {"id": "u7", "alerts": {"sms": False}},
        "hosts": {"a.b": 1},
        "tags": ["x", "y"],
    }
    assert (context.get_user_id(), context.get_state_value("user.alerts.sms")) == ("u7", False)
    assert (context.get_state_value("user.age"), context.get_state_value("user.age", 0)) == (None, 0)
    await context.update_state("user", {"name": "Ines"})
    assert context.get_state_value("user") == {"name": "Ines"}


async def test_values_are_copied_in_and_out():
    context = create_conversation_context(handlers=ContextHandlers(on_state_changed=lambda _, value: value.clear()))
    await context.update_state("tags", tags := ["a"])
    await context.update_metadata("tags", tags)
    for leak in (tags, context.get_state()["tags"], context.get_state_value("tags"), context.get_metadata("tags")):
        leak.append("b")
    context.get_snapshot().state["tags"].append("b")
    assert context.get_state() == context.get_metadata() == {"tags": ["a"]}


async def test_each_change_fires_its_handler():
    events = []
    names = ["state_changed", "state_deleted", "state_reset", "metadata_changed", "metadata_deleted"]
    handlers = {f"on_{name}": lambda *args, name=name: events.append((name, *args)) for name in names}
    context = create_conversation_context(handlers=ContextHandlers(**handlers))
    await context.update_states({"a.b": 1, "c": None})
    await context.delete_state("a.b")
    await context.update_metadata("desk", "billing")
    await context.delete_metadata("desk")
    await context.reset_state()
    assert events == [
        ("state_changed", "a.b", 1),
        ("state_changed", "c", None),
        ("state_deleted", "a.b"),
        ("metadata_changed", "desk", "billing"),
        ("metadata_deleted", "desk"),
        ("state_reset",),
    ]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [({"cart.sum": float("nan")}, r"cart\.sum is nan"), ({"a.b": 2}, "a is not an object"), ({"": 1}, "empty")],
)
async def test_updates_are_all_or_nothing(bad, cause):
    context = create_conversation_context(handlers=ContextHandlers(on_state_changed=refuse))
    with pytest.raises(StateError, match=cause):
        await context.update_states({"a": 1, **bad})
    assert context.get_state() == {}


async def test_a_refused_change_takes_its_handlers_changes_along_and_no_others():
    async def changed(key, value):
        if key != "last":
            assert context.get_state_value(key) == value
            await context.update_state("last", key)
            await asyncio.sleep(0)
            if key == "bad":
                refuse()

    context = create_conversation_context(handlers=ContextHandlers(on_state_changed=changed))
    outcomes = await asyncio.gather(*[context.update_state(key, 1) for key in ("good", "bad")], return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [type(None), OSError]
    assert context.get_state() == {"good": 1, "last": "good"}


async def test_a_reset_keeps_metadata_and_metrics():
    context = create_conversation_context()
    await context.update_state("step", 1)
    await context.update_metadata("desk", "billing")
    context.increment_message_count()
    context.increment_tool_call_count()
    context.increment_tool_call_count(2)
    await context.reset_state()
    metrics = context.get_metrics()
    assert (context.get_state(), context.get_metadata(), context.get_metadata("no")) == ({}, {"desk": "billing"}, None)
    assert (metrics.message_count, metrics.tool_call_count) == (1, 3)
    assert abs(metrics.start_time + metrics.duration - datetime.now(UTC)) < timedelta(minutes=1)
    assert context.get_session_id() != create_conversation_context().get_session_id()


@pytest.mark.parametrize(
    "kept", [lambda s: s, dataclasses.asdict, lambda s: s.to_json(), lambda s: json.loads(s.to_json())]
)
async def test_a_snapshot_restores_everything(kept):
    context = create_conversation_context()
    await context.update_state("seen.at", datetime(2031, 1, 2, tzinfo=UTC))
    await context.update_metadata("desk", "billing")
    context.increment_tool_call_count(2)
    saved = context.get_snapshot()
    again = create_conversation_context(snapshot=kept(saved)).get_snapshot()
    assert again.state == {"seen": {"at": "2031-01-02T00:00:00+00:00"}}
    assert (again.metadata, again.session_id) == ({"desk": "billing"}, context.get_session_id())
    assert (again.metrics.tool_call_count, again.metrics.start_time) == (2, saved.metrics.start_time)


async def test_bad_input_is_named():
    with pytest.raises(InputError, match=r"not a context snapshot.*metadata"):
        create_conversation_context(snapshot={"state": {}})
    with pytest.raises(StateError, match="dotted text or a tuple"):
        await create_conversation_context().update_state(["a"], 1)


async def test_deleted_and_null_stay_distinct_in_a_store():
    with open_store() as store:
        session = store.create_session()
        context = create_conversation_context(handlers=session.handlers)
        await context.update_states({"a": 1, "b": 2})
        await context.delete_state("a")
        await context.update_state("b", None)
        assert create_conversation_context(handlers=store.open_session(session.ref).handlers).get_state() == {"b": None}
