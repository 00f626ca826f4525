"""What the recorder adds to the time to a reply's first byte.

The recorder has a process of its own, as in use. Each request is sent both straight to the scripted model and
through the recorder, with a history of at least 100 messages of which the recorder has seen all but the newest.
"""

import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from tests.benchmarks.measuring import Row
from tests.support.model_server import ModelServer

MESSAGES = 100
WORDS = "The order was placed on Monday and has not arrived yet. " * 5
SHAPES = {
    "chat": ("OPENAI_BASE_URL", "/v1", "/chat/completions", "messages"),
    "responses": ("OPENAI_BASE_URL", "/v1", "/responses", "input"),
    "anthropic": ("ANTHROPIC_BASE_URL", "", "/v1/messages", "messages"),
}
HOLD_OPEN = "import json, os, sys; print(json.dumps({n: os.environ[n] for n in sys.argv[1:]}), flush=True); input()"
# A program does something between two requests; meanwhile the recorder syncs the last reply to disk.
GAP_SECONDS = 0.02


def _first_byte(connection, path, body):
    time.sleep(GAP_SECONDS)
    began = time.perf_counter()
    connection.request("POST", path, body, {"content-type": "application/json"})
    response = connection.getresponse()
    response.read(1)
    took = time.perf_counter() - began
    response.read()
    if response.status != 200:
        raise RuntimeError(f"The request failed with status {response.status}")
    return took * 1000


def _shape(direct, through, field, conversations):
    times = {"direct": [], "through": [], "unseen": []}
    direct, through = urlsplit(direct), urlsplit(through)
    with (
        closing(http.client.HTTPConnection(direct.netloc)) as straight,
        closing(http.client.HTTPConnection(through.netloc)) as recorded,
    ):
        for number in range(conversations):
            history = [
                {"role": ("user", "assistant")[n % 2], "content": f"{through.path[-9:]} {number} {n} {WORDS}"}
                for n in range(MESSAGES - 1)
            ]
            for turn in range(6):
                body = json.dumps({"model": "m", "stream": True, field: history}).encode()
                times["direct"].append(_first_byte(straight, direct.path, body))
                times["through" if turn else "unseen"].append(_first_byte(recorded, through.path, body))
                history += [{"role": "assistant", "content": "Noted."}, {"role": "user", "content": WORDS}]
    base = statistics.median(times["direct"])
    return {
        "added_ms": round(statistics.median(times["through"]) - base, 2),
        "added_ms_all_new": round(statistics.median(times["unseen"]) - base, 2),
    }


def recorder_latency(conversations=10):
    """For each API, the median added milliseconds; `added_ms_all_new` is where the whole history has to be stored."""
    with ModelServer(answer=lambda _: "Noted.") as server, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "workbench", "--db", str(Path(folder, "w.db")), "record"]
        command += ["--upstream", server.url, "--", sys.executable, "-c", HOLD_OPEN]
        command += ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, **pipes) as process:
            urls = json.loads(process.stdout.readline())
            return {
                name: _shape(server.root + version + path, urls[variable] + path, field, conversations)
                for name, (variable, version, path, field) in SHAPES.items()
            }


def rows(*_):
    for name, added in recorder_latency().items():
        note = f"{added['added_ms_all_new']} ms where all 100 messages are new"
        yield Row(f"added before the first byte: {name}", added["added_ms"], "ms", note=note)
