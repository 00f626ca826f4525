import json

import pytest
from workbench.resources.examples.onboarding import agent, create_onboarding_agent

from workbench import AgentError, create_conversation_loop, open_store


@pytest.fixture
def file(tmp_path):
    return tmp_path / "profile.json"


async def talk(loop, *messages):
    return [(await loop.send_message(text)).content for text in messages][-1]


def test_its_model_is_labelled_as_a_script():
    assert "script" in agent.info.model


async def test_an_agent_for_each_turn_completes_the_profile_and_saves_only_that(file):
    with open_store() as store:
        session = store.create_session()
        for text in ("Hello", "Kiln & Co", "Pottery"):
            loop = create_conversation_loop(agent=create_onboarding_agent(file), handlers=session.handlers)
            reply = await talk(loop, text)
        assert session.state()["scratch"]["last_answer"] == "Pottery"
    assert reply.startswith("You are all set: Kiln & Co, Pottery.")
    assert json.loads(file.read_text()) == {
        "version": 2,
        "profile": {"business_name": "Kiln & Co", "industry": "Pottery"},
        "completed_steps": ["business_name", "industry"],
    }
    loop = create_conversation_loop(agent=create_onboarding_agent(file))
    assert await talk(loop, "Start over") == "What is your business called?"


async def test_a_stale_conversation_cannot_overwrite_a_newer_profile(file):
    first, second = (create_conversation_loop(agent=create_onboarding_agent(file)) for _ in range(2))
    await talk(first, "Hello", "Kiln & Co")
    assert await talk(second, "Hello") == "I loaded your saved profile. Which industry is it in?"
    for name in ("Kiln", "Kilns"):
        await second.update_state("profile.business_name", name)
    with pytest.raises(AgentError, match="changed elsewhere"):
        await first.update_state("profile.industry", "Glass")
    assert "Kilns, Pottery" in await talk(first, "Pottery")
