import os
from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.support.masks import named
from tests.support.model_server import Call
from tests.support.scripts import until
from tests.support.workers import ask, worker
from workbench import create_conversation_loop
from workbench.agent.launch import Launch
from workbench.agent.worker.remote import WorkerAgent
from workbench.core.errors import AgentLoadError

KEY = "made-up-0123456789abcdef"
AGENT = """
from workbench import create_agent, function_model
agent = create_agent(name="mine", model=function_model(lambda request: reply))
"""
PROJECT = {
    ".env": f"SHOP_NAME=Kiln\nSHOP_API_KEY={KEY}\n",
    "settings.py": "import os\nshop = os.environ['SHOP_NAME']\nprint('using', os.environ['SHOP_API_KEY'])\n",
    "shop/__init__.py": "",
    "shop/prices.py": "fee = 1\n",
    "shop/bots/__init__.py": "",
    "shop/bots/phrases.py": "word = 'fee'\n",
    "shop/bots/desk.py": "import settings, phrases\nfrom ..prices import fee\n"
    f"reply = f'{{settings.shop}} {{phrases.word}} {{fee}}'{AGENT}",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


async def test_a_project_loads_reloads_and_outlasts_a_broken_save(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    write(tmp_path, PROJECT)
    prices = tmp_path / "shop/prices.py"
    with worker(tmp_path / "shop/bots/desk.py", log := []) as agent:
        await agent.start()
        assert (await ask(agent), agent.outdated, named(*log)) == ("Kiln fee 1", False, "using [secret:SHOP_API_KEY]")

        same_second = prices.stat().st_mtime_ns ^ 1
        prices.write_text("fee = 2\n")
        os.utime(prices, ns=(same_second, same_second))
        assert agent.outdated
        await agent.reload()
        assert await ask(agent) == "Kiln fee 2"

        prices.write_text("fee = (\n")
        with pytest.raises(AgentLoadError, match="SyntaxError") as caught:
            await agent.reload()
        assert "prices.py" in caught.value.traceback
        assert (await ask(agent), agent.outdated) == ("Kiln fee 2", False)
        prices.write_text("fee = 3\n")
        assert agent.outdated


async def test_a_module_loads_from_the_folder_it_was_named_in(tmp_path, monkeypatch):
    write(tmp_path, PROJECT | {"shop/main.py": f"from settings import shop as reply{AGENT}make = lambda: agent"})
    monkeypatch.chdir(tmp_path)
    with worker("shop.main:make") as agent:
        monkeypatch.chdir("/")
        await agent.start()
        assert await ask(agent) == "Kiln"


async def test_a_save_during_loading_is_noticed(tmp_path):
    saves_itself = "import time; time.sleep(0.02); open(__file__, 'a').write('#')"
    write(tmp_path, {"bot.py": f"{saves_itself}{AGENT}"})
    with worker(tmp_path / "bot.py") as agent:
        await agent.start()
        assert agent.outdated


@pytest.mark.parametrize(
    ("source", "cause", "frames"),
    [
        ("import os\ndef f():\n    raise KeyError(os.environ['SHOP_API_KEY'])\nf()", r"KeyError: '\[secret:SHOP", 2),
        (f"{AGENT}desk = agent\ndel agent", "no agent called 'agent'; name one of desk", 0),
        ("import os; os._exit(3)", "exited with code 3 while loading bot.py", 0),
    ],
)
async def test_a_file_that_fails_says_why_and_is_watched(tmp_path, source, cause, frames):
    write(tmp_path, {"bot.py": source, ".env": PROJECT[".env"]})
    with worker(tmp_path / "bot.py") as agent:
        with pytest.raises(AgentLoadError, match=cause) as caught:
            await agent.start()
        traceback = caught.value.traceback
        assert (traceback.count("File "), traceback.count("bot.py"), KEY in traceback) == (frames, frames, False)
        os.utime(tmp_path / "bot.py", (1, 1))
        assert agent.outdated


async def test_what_is_not_there_is_named(tmp_path):
    for target, cause in (("absent.py", "no agent file absent.py"), ("two words", "is not an agent")):
        with pytest.raises(AgentLoadError, match=cause):
            Launch.of(target)
    with pytest.raises(AgentLoadError, match=r"Cannot start .*no-python"):
        await WorkerAgent(Launch(target="onboarding", python=str(tmp_path / "no-python"))).start()


async def test_an_example_runs_its_tools_on_a_real_model(model_server, tmp_path):
    model_server.queue(Call("save_industry", {"answer": "Pottery"}), ["Sav", "ed"])
    launch = replace(Launch.of("onboarding"), model="openai/gpt-4.1-mini", options={"api_base": model_server.url})
    with closing(WorkerAgent(launch)) as agent:
        assert (await agent.start()).model == "openai/gpt-4.1-mini"
        seen = []
        await create_conversation_loop(agent=agent, on_progress=seen.append).send_message("Pottery")
    assert [update.message for update in seen if update.type == "text_delta"] == ["Sav", "ed"]
    assert "Pottery" in (tmp_path / "data/workbench/onboarding-example.json").read_text()
    await until(lambda: agent.pid is None)
