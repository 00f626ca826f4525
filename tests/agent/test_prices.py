import pytest

from workbench.agent.models.prices import model_names, priced
from workbench.core.messages import Message
from workbench.core.steps import ModelReplied, Usage


def reply(model, usage, /, **raw):
    return ModelReplied(message=Message("assistant"), model=model, usage=usage, raw=raw)


@pytest.mark.parametrize(
    ("step", "cost"),
    [
        (reply("gpt-4.1-mini", Usage(1000, 200, 100)), 800 * 4e-7 + 200 * 1e-7 + 100 * 1.6e-6),
        (reply("gpt-5.4", Usage(1000, 0, 100), service_tier="flex"), 1000 * 1.25e-6 + 100 * 7.5e-6),
        (reply("gpt-5.4", Usage(300_000, 0, 100)), 300_000 * 5e-6 + 100 * 2.25e-5),
        (
            reply("claude-sonnet-4-5", Usage(1000), usage={"cache_creation_input_tokens": 600}),
            400 * 3e-6 + 600 * 3.75e-6,
        ),
        (reply("gpt-4.1-mini", Usage(1000), usage={"cost": 0.5}), 0.5),
        (reply("gpt-4.1-mini", None), None),
        (reply("home-made", Usage(1000)), None),
    ],
)
def test_a_replys_cost(step, cost):
    assert priced(step, "").cost == pytest.approx(cost)


def test_an_unlisted_snapshot_is_priced_as_the_model_that_was_asked_for():
    step = priced(reply("gpt-4.1-mini-2099", Usage(1000)), "gpt-4.1-mini")
    assert (step.cost, step.context_window) == (pytest.approx(4e-4), 1047576)


def test_model_names_are_chat_models_with_their_provider():
    assert {"openai/gpt-4.1-mini", "anthropic/claude-sonnet-4-5"} <= set(model_names())
    assert not [name for name in model_names() if "text-embedding" in name]
