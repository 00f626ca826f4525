import json

from tests.support.debugging import LAUNCH, Harness, Shop, numbers
from workbench import function_model
from workbench.core.request import build_request
from workbench.debugger import forks
from workbench.debugger.files import Pasted, export_sessions, import_files

BLOCKS = [
    {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
    {"type": "redacted_thinking", "data": "b3BhcXVl"},
    {"type": "text", "text": "Hello", "citations": [], "future": {"z": [], "a": None}},
]
MESSAGES = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": BLOCKS}]


def imported(store):
    data = json.dumps({"model": "claude-x", "system": "Be kind", "messages": MESSAGES}).encode()
    return store.open_session(import_files(store, [Pasted(data)], format="anthropic").sessions[0].ref)


def reasoning(messages):
    return [part for message in messages for part in message.parts if getattr(part, "sealed", False)]


def test_sealed_reasoning_and_unknown_fields_come_back_in_the_same_order(store):
    exported = json.loads(export_sessions(store, [imported(store).ref], "anthropic").data)
    assert json.dumps(exported["messages"][1]["content"]) == json.dumps(BLOCKS)


def test_a_prompt_edit_withholds_signed_thinking_and_the_record_keeps_it(store):
    session = imported(store)
    assert len(reasoning(build_request(session.view()).messages)) == 2
    branch = forks.edit_system_prompt(session, session.head, "Be brief")
    request = build_request(branch.view())
    assert (reasoning(request.messages), len(reasoning(branch.messages()))) == ([], 2)
    assert request.repairs


async def test_another_model_is_not_sent_signed_thinking_and_its_reply_says_so(store):
    seen = []
    harness = Harness(store, Shop(model=function_model(lambda request: seen.append(request) or "Hi", name="other")))
    session = imported(store)
    session.launch = LAUNCH.encode()
    await harness.send(session, "more")
    assert reasoning(seen[0].messages) == []
    assert session.step(numbers(session, "assistant")[-1]).repairs and len(reasoning(session.messages())) == 2
