import asyncio
import os

import pytest

from tests.support.masks import named
from workbench.agent.launch import Launch
from workbench.core.errors import FormatError
from workbench.core.keys.finding import Key
from workbench.debugger.debugger import Debugger, Options
from workbench.debugger.files import Pasted, import_files
from workbench.debugger.jobs import Job

AGENT = """
from words import WORD
from workbench import create_agent, function_model
agent = create_agent(name="a", model=function_model(lambda request: f"{WORD} {len(request.messages)}"))
"""


async def test_saving_an_imported_module_reloads_and_a_broken_one_keeps_the_last_good_agent(store, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    launch, debugger, replies = Launch.of(str(tmp_path / "agent.py")), Debugger(store, Options()), []
    session = None
    try:
        for time, source in enumerate(["WORD = 'one'", "WORD = 'two'", "WORD = 1 / 0"], 1):
            (tmp_path / "words.py").write_text(source)
            os.utime(tmp_path / "words.py", (time, time))
            session = session or await debugger.new_session(launch)
            replies.append((await debugger.run(session).send("hi")).text)
    finally:
        await debugger.aclose()
    assert replies == ["one 1", "two 3", "two 5"]
    assert "1 / 0" in debugger.agents.problems[launch.encode()].traceback


async def test_a_job_reports_progress_and_errors_and_can_be_cancelled(store, tmp_path):
    seen = []
    store.redactor.add([Key("API_KEY", "0q7w2e9r4t1y6u3i8o5")])
    job = Job(store, lambda *progress: seen.append(progress))
    report = await job.run(import_files, [Pasted(b'[{"role": "user", "content": "0q7w2e9r4t1y6u3i8o5"}]')])
    assert (seen, named(report.sessions[0].title), len(store.sessions())) == (
        [("pasted text", 1, 1)],
        "[secret:API_KEY]",
        1,
    )
    with pytest.raises(FormatError, match=r"missing\.json"):
        await job.run(import_files, [tmp_path / "missing.json"])
    os.mkfifo(tmp_path / "endless")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(job.run(import_files, [tmp_path / "endless"]), 0.1)
