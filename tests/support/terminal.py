"""The `workbench` command, in this process or as a real one."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

import pytest

from workbench.cli import main

COMMAND = [sys.executable, "-m", "workbench"]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def refused(self, *causes, code=2):
        """Check that this ended with one line that names the cause."""
        assert (self.code, len(self.err.splitlines())) == (code, 1), self.err
        assert self.err.startswith("Error: ") and all(cause in self.err for cause in causes), self.err


def cli(*args):
    out, err = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
    argv = mock.patch.object(sys, "argv", ["workbench", *map(str, args)])
    with argv, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        main()
    return Result(ended.value.code or 0, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def real(*args, stdin=b"", **options):
    done = subprocess.run([*COMMAND, *map(str, args)], input=stdin, capture_output=True, timeout=120, **options)
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


def start(*args, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *map(str, args)], text=True, **pipes | options)


def import_chat(folder, *messages, name="chat.json"):
    """Import texts, said in turn by the user and the assistant, or whole messages. Returns the ref."""
    roles = ("user", "assistant")
    whole = [{"role": roles[n % 2], "content": m} if isinstance(m, str) else m for n, m in enumerate(messages)]
    (folder / name).write_text(json.dumps(whole))
    return cli("import", folder / name, "--json").json["sessions"][0]["ref"]
