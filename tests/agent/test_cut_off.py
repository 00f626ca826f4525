import pytest

from tests.support.model_server import Call, Reply
from workbench import create_agent, create_conversation_loop


@pytest.mark.parametrize(
    "model", ["openai/gpt-4.1-mini", "openai/responses/gpt-4.1-mini", "anthropic/claude-sonnet-4-5"]
)
@pytest.mark.parametrize("arguments", ["", '{"folder": "tm', '{"folder": "tmp"}'])
async def test_a_call_that_was_cut_off_never_runs_and_those_before_it_do(model_server, model, arguments):
    ran = []

    def purge(folder: str = "everything") -> str:
        ran.append(folder)
        return "purged"

    calls = [Call("purge", {"folder": "cache"}), Call("purge", arguments)]
    model_server.queue(Reply(calls=calls, finish="length"), "I will try again")
    options = {"api_base": model_server.url, "api_key": "test"}
    loop = create_conversation_loop(agent=create_agent(name="a", model=model, tools=[purge], model_options=options))
    assert (await loop.send_message("Tidy up")).content == "I will try again"
    assert ran == ["cache"] and "cut off" in loop.get_last_message_by_role("tool").content
