"""Starting sessions, and choosing what they run on: the agent, model, key and interpreter."""

import asyncio
import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from workbench.agent.launch import Launch
from workbench.agent.models.servers import DEFAULT_SERVER, server_key_variable
from workbench.core.keys.finding import Key
from workbench.core.steps import Failed
from workbench.ui import dialogs
from workbench.ui.driver import TOUR

if TYPE_CHECKING:
    from workbench.ui.window import MainWindow


async def open_example(w: "MainWindow") -> None:
    await w.driver.new_session(Launch.of("example"), messages=TOUR)
    if (branch := w.bench.branch) and w.bench.launch.target == "example":
        w.hint.follow(branch.session.ref)


async def new_session(w: "MainWindow") -> None:
    recent = [Launch.decode(encoded) for encoded in w.bench.recall("agents") or []]
    launch = next(launch for launch in (w.bench.launch, *recent, Launch.of("example")) if launch.runnable)
    w.composer.setFocus()
    await w.driver.new_session(launch)


async def new_plain(w: "MainWindow") -> None:
    if answer := await dialogs.ask_plain_agent(w, Launch.decode(w.bench.recall("model") or "")):
        w.bench.remember("model", answer[0].encode())
        w.composer.setFocus()
        await w.driver.new_session(*answer)


def launch_of(w: "MainWindow", file: str) -> Launch:
    return replace(Launch.of(file), python=w.bench.recall("python") or "")


async def open_agent(w: "MainWindow") -> None:
    for file in await dialogs.pick_files(w, "Agent file", "Python (*.py)"):
        await w.driver.new_session(launch_of(w, file))


async def use_agent(w: "MainWindow") -> None:
    for file in await w.ask_here(dialogs.pick_files(w, "Agent file", "Python (*.py)")):
        await w.driver.use(launch_of(w, file))


async def choose_model(w: "MainWindow") -> None:
    bench = w.bench
    last = Launch.decode(bench.recall("model") or "")
    start = bench.launch if bench.launch.runnable else Launch(model=last.model, options=last.options)
    if launch := await w.ask_here(dialogs.ask_model(w, start)):
        if launch.model:
            bench.remember("model", Launch(model=launch.model, options=launch.options).encode())
        await (w.driver.use(launch) if bench.branch else w.driver.new_session(launch))


def _wanted_key(launch: Launch, error: str) -> str:
    """The variable that the error's advice names, which comes after the server's own words; else a guess."""
    if named := re.findall(r"\b[A-Z0-9_]+_(?:API_KEY|AUTH_TOKEN)\b", error):
        return str(named[-1])
    if (server := launch.options.get("api_base", DEFAULT_SERVER)) != DEFAULT_SERVER:
        return server_key_variable(server)
    provider = launch.model.partition("/")[0].upper() if "/" in launch.model else "OPENAI"
    return f"{provider}_API_KEY"


async def set_key(w: "MainWindow") -> None:
    from workbench.agent.models.saved_keys import save_key

    bench = w.bench
    errors = [step.text for step in bench.branch.latest("error") if isinstance(step, Failed)] if bench.branch else []
    if answer := await dialogs.ask_key(w, _wanted_key(bench.launch, " ".join(errors))):
        bench.store.redactor.add([Key(*answer)])
        kept = await asyncio.to_thread(save_key, *answer)
        bench.debugger.agents.close(idle_only=True)
        bench.say(
            f"{answer[0]} is saved in the keyring"
            if kept
            else f"There is no keyring, so {answer[0]} lasts for this run"
        )


async def choose_python(w: "MainWindow") -> None:
    if (python := await dialogs.ask_python(w, w.bench.launch.python or w.bench.recall("python") or "")) is not None:
        w.bench.remember("python", python)
        await w.driver.use_python(python)
