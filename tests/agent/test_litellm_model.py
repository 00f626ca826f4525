import asyncio
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass

import pytest

from tests.support.masks import named
from tests.support.model_server import Call, Reply, Tokens
from workbench.core.builder import Thread
from workbench.core.errors import ModelError
from workbench.core.messages import Image, Message, Reasoning, Text, ToolReturn, ToolSpec, text_message, tool_message
from workbench.core.request import build_request
from workbench.core.steps import PromptSet, Usage, decode_step
from workbench.core.values import encode, freeze
from workbench.core.wire import chat

CHAT, CLAUDE, RESPONSES = "openai/gpt-4.1-mini", "anthropic/claude-sonnet-4-5", "openai/responses/gpt-5"
KEY = "sk-test-0123456789abcdef"
PICTURE = "data:image/png;base64,iVBORw0KGgo="
FIND = ToolSpec("find", "Look up.", {"type": "object", "properties": {"q": {"type": "string"}}})

each_api = pytest.mark.parametrize("name", [CHAT, CLAUDE, RESPONSES])


@dataclass
class Talk:
    server: object
    thread: Thread
    deltas: list

    async def emit(self, delta):
        self.deltas.append(delta)

    async def ask(self, name, *replies, response_format=None, **options):
        """One model call, whose step goes through its stored form into the history."""
        from workbench.agent.models.litellm_model import LiteLLMModel

        self.server.queue(*replies)
        model = LiteLLMModel(name, {"api_base": self.server.url, **options}, response_format)
        step = await model.reply(build_request(self.thread.view), self.emit)
        self.thread.add(decode_step(encode(step)))
        return step

    async def failure(self, name, *replies, **options):
        with pytest.raises(ModelError) as caught:
            await self.ask(name, *replies, **options)
        assert "litellm" not in str(caught.value)
        return caught.value

    @property
    def sent(self):
        return self.server.bodies[-1]


@pytest.fixture
def talk(model_server):
    thread = Thread()
    thread.start()
    thread.tools([FIND])
    thread.message(text_message("user", "hi"))
    return Talk(model_server, thread, [])


@pytest.fixture
def nowhere():
    """A port that is ours and accepts nothing."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@each_api
async def test_a_reply_streams_and_is_measured(talk, name):
    step = await talk.ask(name, Reply(["Hel", "lo"], reasoning="Greet.", usage=Tokens(100, 30, 60, 10)))
    assert [delta.text for delta in talk.deltas if delta.kind == "text"] == ["Hel", "lo"]
    assert "".join(delta.text for delta in talk.deltas if delta.kind == "reasoning") == "Greet."
    assert (step.message.content, step.message.reasoning, step.finish) == ("Hello", "Greet.", "done")
    assert (step.usage, step.model) == (Usage(100, 60, 30, 10), name)
    assert step.context_window >= 200_000
    assert 0 < step.cost < (await talk.ask(name, Reply("Hello", usage=Tokens(100, 30)))).cost


async def test_the_request_is_the_history_and_the_options(talk):
    talk.thread.add(PromptSet(system="Be brief.", source="agent", options={"temperature": 2}))
    request = build_request(talk.thread.view)
    options = freeze({"temperature": 0.5, "api_key": KEY, "extra_headers": {"x-team": "a"}})
    await talk.ask(CHAT, "{}", response_format={"type": "json_object"}, **options)
    assert talk.sent == chat.write_request(request.messages, request.tools, "gpt-4.1-mini") | {
        "temperature": 0.5,
        "response_format": {"type": "json_object"},
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    headers = talk.server.requests[-1].headers
    assert (headers["authorization"], headers["x-team"]) == (f"Bearer {KEY}", "a")


@each_api
async def test_calls_in_fragments_keep_their_ids_and_a_bad_one_can_be_answered(talk, name):
    calls = [Call("find", {"q": "Zürich"}, "a"), Call("find", '{"q": ', "b"), Call("find", {}, "c")]
    step = await talk.ask(name, calls)
    got = [(call.id, call.name, call.args, call.invalid) for call in step.message.tool_calls]
    assert got == [("a", "find", {"q": "Zürich"}, False), ("b", "find", {}, True), ("c", "find", {}, False)]
    for call in calls:
        talk.thread.message(tool_message(call.id, "find", "result"))
    assert (await talk.ask(name, "Done")).message.content == "Done"


async def answered(talk, name, reply):
    step = await talk.ask(name, reply)
    talk.thread.message(Message("tool", (ToolReturn("c1", "find", "a map"), Image(PICTURE))))
    await talk.ask(name, "Done")
    assert PICTURE.partition(",")[2].encode() in talk.server.requests[-1].raw
    return step


THOUGHT = Reply("Looking.", [Call("find", {"q": "x"}, "c1")], reasoning="Search.", signature="SIG", redacted="HIDDEN")


async def test_signed_and_redacted_thinking_goes_back_to_anthropic(talk):
    step = await answered(talk, CLAUDE, THOUGHT)
    assert step.message.parts[:2] == (Reasoning("Search.", "SIG"), Reasoning(data="HIDDEN"))
    assert step.message.extra is None
    assert talk.sent["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "Search.", "signature": "SIG"},
        {"type": "redacted_thinking", "data": "HIDDEN"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "c1", "name": "find", "input": {"q": "x"}},
    ]


async def test_encrypted_reasoning_goes_back_to_responses(talk):
    await answered(talk, RESPONSES, THOUGHT)
    summary = [{"type": "summary_text", "text": "Search."}]
    assert talk.sent["input"][1] == {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "SIG"}


async def test_provider_fields_go_back_to_a_compatible_server(talk):
    signed = {"extra_content": {"google": {"thought_signature": "SIG"}}}
    await answered(talk, "openai/local", Reply("", [Call("find", {}, "c1", signed)], "Hm.", extra={"tier": {"n": 1}}))
    resent = talk.sent["messages"][1]
    assert (resent["tier"], resent["reasoning_content"]) == ({"n": 1}, "Hm.")
    assert resent["tool_calls"][0]["extra_content"] == signed["extra_content"]


@pytest.mark.parametrize(("first", "second"), [(CLAUDE, RESPONSES), (RESPONSES, CLAUDE), (RESPONSES, RESPONSES)])
async def test_sealed_reasoning_is_withheld_after_a_switch(talk, first, second):
    await talk.ask(first, THOUGHT)
    talk.thread.add(PromptSet(model=second, tools=()))
    await talk.ask(second, "Done")
    assert b"SIG" not in talk.server.requests[-1].raw
    assert b"Looking." in talk.server.requests[-1].raw


@each_api
async def test_a_users_image_is_sent(talk, name):
    talk.thread.message(Message("user", (Text("What is this?"), Image(PICTURE))))
    await talk.ask(name, "A dot")
    assert PICTURE.partition(",")[2].encode() in talk.server.requests[-1].raw


@pytest.mark.parametrize("name", ["openai/unheard-of", "openai/responses/unheard-of"])
async def test_what_the_server_does_not_say_is_estimated_or_unknown(talk, name):
    step = await talk.ask(name, Reply("Hello there", usage=None))
    assert step.usage.estimated
    assert step.usage.input_tokens > 0 < step.usage.output_tokens
    assert (step.cost, step.context_window) == (None, None)


async def test_prices_can_be_given(talk):
    step = await talk.ask("openai/priced", "Hi", input_cost_per_token=0.5, output_cost_per_token=2)
    assert step.cost == 10 * 0.5 + 5 * 2


async def test_a_model_may_repeat_itself(talk):
    assert (await talk.ask(CHAT, ["again "] * 120)).message.content == "again " * 120


@each_api
@pytest.mark.parametrize("reply", [Reply(), Reply("Cut o", finish="length"), Reply(["I ", "won't."], finish="refusal")])
async def test_odd_endings_are_replies_and_the_talk_goes_on(talk, name, reply):
    step = await talk.ask(name, reply)
    assert (step.message.content, step.finish) == ("".join(reply.chunks), reply.finish)
    assert "".join(delta.text for delta in talk.deltas) == step.message.content
    talk.thread.message(text_message("user", "Go on"))
    assert (await talk.ask(name, "Yes")).message.content == "Yes"


@each_api
async def test_an_error_status_is_one_request_and_one_clear_error(talk, name):
    cases = [
        (Reply(status=400, error="Bad temperature"), "model_error", False),
        (Reply(status=400, error="This model's maximum context length is 8 tokens"), "too_long", False),
        (Reply(status=403, error="Not your region"), "auth", False),
        (Reply(status=404, error="No such model"), "model", False),
        (Reply(status=408, error="Too slow"), "model_error", True),
        (Reply(status=409, error="Busy"), "model_error", True),
        (Reply(status=429, error="Slow down", retry_after=7), "rate_limit", True),
        (Reply(status=500, error="Oops"), "model_error", True),
        (Reply(status=529, error="Overloaded", retry_after=2), "model_error", True),
    ]
    for reply, code, passing in cases:
        error = await talk.failure(name, reply, num_retries=3)
        assert (error.code, error.passing, error.retry_after) == (code, passing, reply.retry_after)
        assert f"{reply.error});" in str(error)
    assert len(talk.server.requests) == len(cases)


@each_api
async def test_a_broken_stream_is_a_passing_fault_and_the_retry_is_clean(talk, name):
    for fault in ("cut", "end", "malformed", "error"):
        assert (await talk.failure(name, Reply(["one ", "two"], fault=fault, after=1))).passing
    assert (await talk.ask(name, ["one ", "two"])).message.content == "one two"
    assert len(talk.server.requests) == 5


@each_api
async def test_a_silent_server_times_out(talk, name):
    for reply in (Reply(hang=True), Reply(["a", "b"], hold=threading.Event(), after=1)):
        error = await talk.failure(name, reply, timeout=0.2)
        assert (error.code, error.passing) == ("connection", True)
        assert f"{talk.server.url} did not answer in time" in str(error)


@each_api
async def test_stopping_closes_the_connection(talk, name):
    async def stop(_):
        task.cancel()
        await asyncio.sleep(0)

    talk.emit = stop
    task = asyncio.create_task(talk.ask(name, Reply(["a", "b"], hold=threading.Event(), after=1)))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await asyncio.to_thread(talk.server.disconnected.wait, 20)


@each_api
async def test_no_server_names_the_address(talk, name, nowhere):
    error = await talk.failure(name, api_base=f"http://{nowhere}/v1")
    assert (error.code, error.passing) == ("connection", True)
    assert f"Could not connect to http://{nowhere}/v1;" in str(error)


@pytest.mark.parametrize(("name", "variable"), [(CHAT, "OPENAI_API_KEY"), (CLAUDE, "ANTHROPIC_API_KEY")])
async def test_a_rejected_key_is_named_and_not_shown(talk, monkeypatch, name, variable):
    talk.server.key = "another"
    assert f"set {variable}" in str(await talk.failure(name))
    monkeypatch.setenv(variable, KEY)
    error = await talk.failure(name)
    assert (error.code, error.passing) == ("auth", False)
    assert f"[secret:{variable}]); check {variable}" in named(str(error))
    assert "check the model option api_key" in str(await talk.failure(name, api_key="wrong"))


@pytest.mark.parametrize("provider", ["openai", "anthropic", "groq", "openrouter"])
async def test_a_missing_key_is_found_before_any_call(talk, monkeypatch, provider):
    from workbench.agent.models.litellm_model import litellm

    monkeypatch.setattr(litellm, "acompletion", None)
    monkeypatch.delenv(f"{provider.upper()}_API_KEY", raising=False)
    error = await talk.failure(f"{provider}/some-model", api_base=None)
    assert (error.code, error.passing) == ("auth", False)
    assert f"set {provider.upper()}_API_KEY" in str(error)


async def test_a_server_named_by_the_environment_needs_no_key(talk, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", talk.server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "")
    assert (await talk.ask("openai/local", "Hi", api_base=None)).message.content == "Hi"


async def test_a_bad_address_is_explained_without_its_credentials(talk, nowhere):
    assert "start it with http://" in str(await talk.failure(CHAT, api_base=nowhere))
    for address in (f"http://me:hunter2@{nowhere}/v1", f"http://{nowhere}/v1?key=hunter2"):
        assert "hunter2" not in str(await talk.failure(CHAT, api_base=address))


async def test_an_unknown_provider_is_explained(talk):
    error = await talk.failure("nobody/knows")
    assert (error.code, error.passing, talk.server.requests) == ("model", False, [])


PROGRAM = """
import asyncio, gc, os, sys
port = int(sys.argv[1].rpartition(":")[2])
def guard(event, args):
    if (event == "socket.connect" and args[1] != ("127.0.0.1", port)) or (
        event == "socket.getaddrinfo" and args[0] != "127.0.0.1"
    ):
        print(event, args, file=sys.stderr)
        raise OSError("offline")
sys.addaudithook(guard)
from workbench.agent.models.litellm_model import LiteLLMModel
from workbench.core.errors import ModelError
from workbench.core.messages import text_message
from workbench.core.request import Request
async def emit(delta): pass
for name in sys.argv[2:]:
    model = LiteLLMModel(name, {"api_base": sys.argv[1] + "/v1"})
    for _ in range(2):
        try:
            print(asyncio.run(model.reply(Request([text_message("user", "hi")], "", (), "", {}, {}), emit)).finish)
        except ModelError as error:
            print(error.code)
gc.collect()
print(os.environ.get("FROM_DOTENV"))
"""


def test_a_whole_process_is_quiet_and_talks_only_to_the_model(model_server, tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    names = [CHAT, CLAUDE, RESPONSES, "openai/llama-3"]
    model_server.queue(*[Reply(status=429), Reply("Hi", usage=None)] * len(names))
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", PROGRAM, model_server.root, *names]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.stdout.split(), done.stderr) == (["rate_limit", "done"] * len(names) + ["None"], "")
