import json
import random
import subprocess
import sys
import uuid

import pytest

from tests.support.replays import answer, imported
from tests.support.terminal import cli
from workbench.agent.models.tokens import estimate_input_tokens
from workbench.core.history import History, Prompt
from workbench.core.messages import Image, Message, text_message
from workbench.core.request import Request
from workbench.core.view import View
from workbench.debugger.replay.budget import Budget

PROSE = "The parcel left our warehouse on Monday, and should reach you within three working days. "
LONG = PROSE * 3000  # About 54,000 tokens, or $0.11 for gpt-4.1.


def refusal(budget, text, model="openai/gpt-4.1", **options):
    return budget.refuse_call(
        View(history=History(Prompt(model=model, options=options), log=[text_message("user", text)], count=1))
    )


@pytest.mark.parametrize("mode", ["once", "repeat", "tuning"])
def test_a_call_whose_input_passes_the_cap_is_not_made(store, model_server, tmp_path, mode):
    ref = imported(store, LONG, answer("Fine"), "And?", answer("Fine")).ref
    (prompt := tmp_path / "prompt.txt").write_text("Be brief")
    extra = {"once": [], "repeat": ["--repeat", 3], "tuning": ["--system-file", prompt]}[mode]
    model = "--live", "model", "--model", "openai/gpt-4.1", "--api-base", model_server.url
    result = cli("replay", ref, *model, *extra, "--max-cost", "0.01")
    assert not model_server.requests
    assert result.code == 1 and "would pass the cap of $0.0100" in result.out + result.err
    assert len(store.open_session(ref).session.branches()) == 2


@pytest.mark.parametrize("model", ["gpt-4.1", "openai/gpt-4.1", "openai/responses/gpt-4.1"])
def test_the_input_must_fit_in_what_is_left(model):
    budget = Budget(0.25)
    assert not refusal(budget, LONG, model)
    for _ in range(20):
        budget.charge(0.01)
    assert not refusal(budget, "Hi", model)
    assert "$0.2000 is spent" in refusal(budget, LONG, model) and budget.refusal()


def test_an_unknown_price_is_taken_as_high_unless_it_is_given():
    assert not refusal(Budget(0.01), "Hi", "openai/house")
    assert "unknown price" in refusal(Budget(0.5), LONG, "openai/house")
    assert not refusal(Budget(0.01), LONG, "openai/house", input_cost_per_token=1e-8, output_cost_per_token=0)


def test_a_token_limit_must_fit_too():
    assert not refusal(Budget(0.01), "Hi", max_tokens=1000)
    assert "up to 2,000 out" in refusal(Budget(0.01), "Hi", max_tokens=2000)


def test_a_picture_is_not_counted_as_text():
    message = Message("user", (Image("data:image/png;base64," + "iVB0" * 250_000),))
    assert 1000 < estimate_input_tokens(Request([message], "", (), "", {}, {})) < 3000


def test_the_estimate_is_over_a_real_count_but_not_far():
    from workbench.agent.models.litellm_model import litellm

    chance = random.Random(0)
    for text in (
        PROSE * 50,
        json.dumps([{"id": number, "price": chance.random()} for number in range(200)]),
        " ".join(str(uuid.UUID(bytes=chance.randbytes(16))) for _ in range(200)),
        "请问我的订单什么时候可以送到。" * 50,
    ):
        estimate = estimate_input_tokens(Request([text_message("user", text)], "", (), "", {}, {}))
        assert 1 <= estimate / len(litellm.encoding.encode(text)) <= 2


def test_estimating_does_not_import_litellm():
    code = "import sys, tests.debugger.replay.test_budget as t\n"
    code += "assert t.refusal(t.Budget(0.01), t.LONG) and 'litellm' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
