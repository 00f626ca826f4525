"""Where a conversation and its keys go after an override. Every credential here has MINE in it."""

import os
from contextlib import suppress

import pytest

from tests.support.model_server import ModelServer
from workbench import create_agent
from workbench.agent.models.override import PLAIN_PROVIDERS
from workbench.agent.models.servers import server_key_variable
from workbench.core.errors import ModelError
from workbench.core.messages import text_message
from workbench.core.request import Request

GPT, CLAUDE = "openai/gpt-4.1", "anthropic/claude-sonnet-4-5"
HEADERS = {"X-Team": "MINE-team"}


@pytest.fixture
def gateway():
    with ModelServer(answer=lambda _: "Hi") as server:
        yield server


@pytest.fixture
def other():
    with ModelServer(answer=lambda _: "Hi") as server:
        yield server


@pytest.fixture(autouse=True)
def provider_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "MINE-openai")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "MINE-anthropic")


@pytest.fixture
def public(monkeypatch):
    """Stands in for OpenAI's own server."""
    with ModelServer(answer=lambda _: "Hi") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


def switched(own_model, own, model=None, **given):
    return create_agent(name="a", model=own_model, model_options=own).with_model(model, given).live_model


async def ask(model):
    async def ignore(_):
        pass

    await model.reply(Request([text_message("user", "hi")], "", (), "", {}, {}), ignore)


def key_sent_to(server):
    headers = server.requests[-1].headers
    return headers.get("x-api-key") or headers["authorization"].removeprefix("Bearer ")


@pytest.mark.parametrize("spelling", ["api_base", "base_url"])
@pytest.mark.parametrize(
    ("old", "options", "new", "sent"),
    [
        ("gpt-4.1", {}, "gpt-4.1-mini", "gpt-4.1-mini"),
        ("gpt-4.1", {}, "openai/gpt-4.1-mini", "gpt-4.1-mini"),
        (GPT, {}, "gpt-4.1-mini", "gpt-4.1-mini"),
        (GPT, {}, "claude-sonnet-4-5", "claude-sonnet-4-5"),
        ("house", {"custom_llm_provider": "openai"}, "meta-llama/Llama-3", "meta-llama/Llama-3"),
        ("mistral/large", {"custom_llm_provider": "openai"}, CLAUDE, CLAUDE),
    ],
)
async def test_another_model_stays_on_the_gateway(gateway, public, monkeypatch, spelling, old, options, new, sent):
    monkeypatch.setenv("ANTHROPIC_API_BASE", public.root)
    await ask(switched(old, {spelling: gateway.url, "extra_headers": HEADERS, **options}, new))
    [request] = gateway.requests
    assert (request.body["model"], request.headers["x-team"], key_sent_to(gateway)) == (
        sent,
        "MINE-team",
        "MINE-openai",
    )
    assert not public.requests


@pytest.mark.parametrize("spelling", ["api_base", "base_url"])
@pytest.mark.parametrize("name", [GPT, CLAUDE, "openai/responses/gpt-5"])
async def test_another_server_gets_its_own_key_and_no_other(gateway, other, monkeypatch, spelling, name):
    own = {spelling: gateway.url, "api_key": "MINE", "temperature": 1, "extra_query": {"code": "MINE"}}
    own |= dict.fromkeys(("headers", "extra_headers", "default_headers"), HEADERS)
    own |= {"extra_body": {"auth": "MINE" * 5}, "organization": "MINE"}
    model, variable, other.key = switched(name, own, api_base=other.url), server_key_variable(other.url), "its-own"
    with pytest.raises(ModelError, match=f"401.*; set {variable}"):
        await ask(model)
    monkeypatch.setenv(variable, "wrong")
    with pytest.raises(ModelError, match=f"401.*; check {variable}"):
        await ask(model)
    monkeypatch.setenv(variable, "its-own")
    await ask(model)
    assert "MINE" not in str(other.requests) and other.bodies[-1]["temperature"] == 1 and not gateway.requests


@pytest.mark.filterwarnings("ignore:.*ReadOnly")  # pydantic, about litellm's own types.
@pytest.mark.parametrize("provider", PLAIN_PROVIDERS)
async def test_nothing_in_the_environment_goes_to_a_named_server(other, monkeypatch, provider):
    keys = [f"{name.upper()}_API_KEY" for name in (*PLAIN_PROVIDERS, "google", "azure_openai", "togetherai")]
    for variable in (*keys, "ANTHROPIC_AUTH_TOKEN", "AZURE_AD_TOKEN", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(variable, "MINE")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: MINE\nAuthorization: Bearer MINE")
    monkeypatch.setenv(server_key_variable(other.url), "its-own")
    with suppress(ModelError):  # The server does not speak every provider's API.
        await ask(switched(f"{provider}/some-model", {}, api_base=other.url))
    assert "its-own" in str(other.requests) and "MINE" not in str(other.requests)


def test_no_option_that_litellm_signs_in_with_follows(gateway, other):
    from workbench.agent.models.litellm_model import litellm

    params = litellm.litellm_core_utils.get_litellm_params
    names = {*params.AWS_CREDENTIAL_KWARGS_KEYS, *params.ANTHROPIC_WIF_KWARGS_KEYS, *params.OPENAI_WIF_KWARGS_KEYS}
    names |= {*params.provider_oauth_litellm_params, *litellm.types.router.CredentialLiteLLMParams.model_fields}
    names |= {"azure_ad_token_provider", "client", "fallbacks", "token", "provider_specific_header"}
    names -= {"allow_legacy_cloud_file_ids", "bedrock_tags", "bucket_name"}  # Listed with them, but not credentials.
    settings = {"max_tokens": 5, "top_k": 3, "input_cost_per_token": 1e-6, "extra_body": {"min_p": 0.1}}
    own = dict.fromkeys(names, "MINE") | settings | {"api_base": gateway.url}
    arguments = switched(GPT, own, api_base=other.url)._endpoint().arguments()
    assert arguments == settings | {"api_base": other.url, "api_key": "none"}


@pytest.mark.parametrize("name", ["vertex_ai/gemini-2.5-pro", "bedrock/amazon.nova-pro-v1:0", "azure/gpt-4.1"])
def test_a_provider_that_signs_in_by_itself_is_not_pointed_elsewhere(other, monkeypatch, name):
    monkeypatch.setenv("AZURE_PASSWORD", "MINE")
    with pytest.raises(ModelError, match="set api_base in the agent's model_options"):
        switched(name, {}, api_base=other.url)._endpoint()


async def test_naming_a_server_that_a_key_was_set_up_for_keeps_the_key(gateway, public):
    await ask(switched(GPT, {"api_base": gateway.url}, api_base=gateway.url + "/"))
    await ask(switched(GPT, {"api_base": gateway.url, "api_key": "MINE-gateway"}, api_base=public.url))
    assert key_sent_to(gateway) == key_sent_to(public) == "MINE-openai"


async def test_another_provider_on_the_same_gateway_gets_only_the_gateways_key(gateway):
    await ask(switched(GPT, {"api_base": gateway.url, "api_key": "MINE-gateway"}, CLAUDE, api_base=gateway.url))
    assert key_sent_to(gateway) == "MINE-gateway"
    await ask(switched(GPT, {"api_base": gateway.url}, CLAUDE, api_base=gateway.url))
    assert key_sent_to(gateway) == "none"


@pytest.mark.parametrize("in_code", [True, False])
def test_leaving_a_gateway_for_another_provider_must_be_asked_for(gateway, monkeypatch, in_code):
    own = {"api_key": "MINE", "extra_headers": HEADERS} | ({"api_base": gateway.url} if in_code else {})
    monkeypatch.setenv("OPENAI_BASE_URL", "" if in_code else gateway.url)
    with pytest.raises(ModelError, match=f"{gateway.url}.*--api-base.*'default'"):
        switched(GPT, own, CLAUDE)._endpoint()
    assert switched(GPT, own, CLAUDE, api_base="default")._endpoint().arguments() == {}


def test_with_no_gateway_another_provider_is_called_without_the_first_ones_options():
    own = {"api_key": "MINE", "custom_llm_provider": "openai", "temperature": 0}
    endpoint = switched("gpt-4.1", own, CLAUDE)._endpoint()
    assert (endpoint.provider, endpoint.arguments()) == ("anthropic", {"temperature": 0})


@pytest.mark.parametrize("server", ["default", "https://api.openai.com/v1"])
def test_the_public_api_gets_the_providers_key_unless_that_is_a_gateways(gateway, server):
    def key(own):
        return switched(GPT, own, api_base=server)._endpoint().arguments().get("api_key", "the environment's")

    assert key({}) == key({"api_base": gateway.url, "api_key": "ollama"}) == "the environment's"
    assert key({"api_base": gateway.url}) == "none"
    assert key({"api_base": gateway.url, "api_key": os.environ["OPENAI_API_KEY"]}) == "none"


def test_each_host_has_one_variable():
    assert server_key_variable("https://me:pw@LLM.example.com:443/v1?a=b") == "SERVER_LLM_EXAMPLE_COM_API_KEY"
    assert server_key_variable("https://llm-example.com:8443") == "SERVER_LLM__EXAMPLE_COM_8443_API_KEY"
