import pytest

from tests.support.scripts import refuse, said
from workbench import (
    ContextHandlers,
    HistoryHandlers,
    InputError,
    ManagerHandlers,
    Summary,
    combine_handlers,
    create_conversation_manager,
    open_store,
)


async def ask_for_a_train(manager):
    await manager.add_user_message("Next train?")
    calls = [{"id": "c1", "name": "timetable", "args": {"to": "Ghent"}}]
    await manager.process_agent_response({"content": "Checking.", "tool_calls": calls})
    await manager.add_tool_response("c1", "timetable", {"at": "9:04"})
    await manager.update_state("trip.to", "Ghent")


async def test_it_counts_and_summarises():
    manager = create_conversation_manager("Sell tickets.")
    await ask_for_a_train(manager)
    assert manager.get_summary() == Summary(
        message_count=3,
        tool_call_count=1,
        last_user_message="Next train?",
        last_assistant_message="Checking.",
        has_tool_calls=True,
    )
    whole = manager.get_conversation_state()
    assert [message.role for message in whole.messages] == ["system", "user", "assistant", "tool"]
    assert (whole.context.state, whole.metrics.message_count) == ({"trip": {"to": "Ghent"}}, 3)


async def test_its_own_and_the_inner_handlers_fire():
    own, roles, keys = [], [], []
    handlers = ManagerHandlers(
        on_user_message_added=own.append,
        on_agent_response_processed=lambda message: own.append(message.tool_calls[0].args),
        on_tool_response_added=lambda *args: own.append(args),
        history=HistoryHandlers(on_message_added=lambda message: roles.append(message.role)),
        context=ContextHandlers(on_state_changed=lambda key, _: keys.append(key)),
    )
    await ask_for_a_train(create_conversation_manager(handlers=handlers))
    assert own == ["Next train?", {"to": "Ghent"}, ("c1", "timetable", {"at": "9:04"})]
    assert (roles, keys) == (["user", "assistant", "tool"], ["trip.to"])


async def test_a_reset_leaves_only_the_system_prompt():
    manager = create_conversation_manager("Sell tickets.")
    await ask_for_a_train(manager)
    await manager.update_metadata("desk", 4)
    manager.increment_message_count()
    await manager.reset()
    assert said(manager.get_messages()) == [("system", "Sell tickets.")]
    assert (manager.get_state(), manager.get_metadata()) == ({}, {})
    assert (manager.get_summary().message_count, manager.get_summary().has_tool_calls) == (0, False)


async def test_a_refused_reset_is_undone_whole_and_never_stored():
    with open_store() as store:
        session = store.create_session()
        mine = ManagerHandlers(context=ContextHandlers(on_state_reset=refuse))
        manager = create_conversation_manager("Sell.", handlers=combine_handlers(session.handlers.manager, mine))
        await ask_for_a_train(manager)
        with pytest.raises(OSError, match="down"):
            await manager.reset()
        again = create_conversation_manager("Sell.", handlers=store.open_session(session.ref).handlers)
        assert again.get_messages() == manager.get_messages()
        assert again.get_state() == manager.get_state() == {"trip": {"to": "Ghent"}}
        assert again.get_summary().message_count == 3


async def test_a_user_message_is_text():
    with pytest.raises(InputError, match="Cannot read this user message"):
        await create_conversation_manager().add_user_message(5)
