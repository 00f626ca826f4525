import asyncio
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.replays import corrected_refund, write_refund_agent
from tests.support.terminal import cli


def run_pytest(folder, *args, **variables):
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "workbench", *args]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture
def project(store, tmp_path):
    (folder := tmp_path / "project" / "tests").mkdir(parents=True)
    (folder.parent / "pytest.ini").write_text("[pytest]\nworkbench_agent = agent.py\n")
    _, branch = asyncio.run(corrected_refund(store))
    preview = cli("save-test", branch.ref, "-o", folder / "fee.replay.json").out
    assert "really run: assess_return, calculate_refund, lookup_order\n" in preview
    assert "recorded results: issue_refund" in preview
    return folder.parent


def test_the_corrected_fee_fails_on_the_bug_until_that_is_accepted(project):
    write_refund_agent(project / "agent.py", fixed=False)
    (project / "tests" / "broken.replay.json").write_text("{")
    failed = run_pytest(project / "tests")
    assert "2 failed" in failed.stdout and "Traceback" not in failed.stdout
    assert "after assess_return differs at refund.fee_pct\n  recorded: 15\n  actual:   50" in failed.stdout
    assert "1 failed, 1 passed" in run_pytest(project, "--workbench-accept").stdout
    assert "1 passed" in run_pytest(project, "tests/fee.replay.json").stdout


def test_it_passes_on_the_fix_under_xdist_with_no_model_and_no_side_effect(project):
    agent = write_refund_agent(project / "agent.py", fixed=True)
    source = agent.read_text(encoding="utf-8").replace("function_model(script,", "function_model(lambda _: 1 / 0,")
    agent.write_text(source.replace('print(f"Refunded', 'raise SystemExit(f"Refunded'), encoding="utf-8")
    shutil.copy(project / "tests" / "fee.replay.json", project / "fee.replay.json")
    assert "2 passed" in run_pytest(project, "-p", "xdist", "-n", "2").stdout


def test_an_unrelated_suite_loads_nothing_more(tmp_path):
    (tmp_path / "left.replay.json").write_text("{")
    loaded = "{name for name in sys.modules if name.startswith(('workbench', 'msgspec'))}"
    check = f"import sys\ndef test():\n    assert {loaded} == {{'workbench', 'workbench.pytest_plugin'}}\n"
    (tmp_path / "test_other.py").write_text(check)
    result = run_pytest(tmp_path)
    assert result.returncode == 0 and "1 passed" in result.stdout
