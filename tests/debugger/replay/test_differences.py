import pytest
from msgspec import UNSET

from workbench.core.errors import InputError
from workbench.core.keys.finding import Key
from workbench.core.keys.redactor import Redactor
from workbench.core.messages import Message, ToolCall, ToolSpec, tool_message
from workbench.debugger.replay.differences import Comparer


def results(comparer, recorded, actual):
    return comparer.messages(7, tool_message("a", "quote", recorded), tool_message("b", "quote", actual))


def test_a_result_differs_by_path_in_three_lines():
    found = results(Comparer(), {"amount": 190, "unit": "EUR"}, {"unit": "EUR", "amount": 100})
    assert str(found) == "Step 7: the result of quote differs at result.amount\n  recorded: 190\n  actual:   100"


def test_absent_and_null_stay_distinct():
    found = Comparer().states(1, {"a": None}, {})
    assert (found.path, found.recorded, found.actual) == ("a", None, UNSET)
    assert found.as_json()["absent"] == ["actual"]


def test_a_long_text_is_shown_where_it_differs():
    found = Comparer().prompts(1, "x" * 10**5 + " today " + "y" * 999, "x" * 10**5 + " tomorrow " + "y" * 999)
    assert "today" in str(found) and "tomorrow" in str(found) and len(str(found)) < 400


@pytest.mark.parametrize("rule", ["result.items.*.id", "items.*.id", "items", "*.items", r"req_\w+"])
def test_a_rule_passes_over_its_own_difference_only(rule):
    recorded, actual = {"items": [{"id": "req_a"}], "total": 1}, {"items": [{"id": "req_b"}], "total": 1}
    assert results(Comparer([rule]), recorded, actual) is None
    assert results(Comparer([rule]), recorded, actual | {"total": 2}).path == "result.total"


def test_a_path_with_a_wildcard_is_not_read_as_a_pattern():
    assert Comparer(["items.*.id"]).prompts(1, "items are valid", "items are invalid")


@pytest.mark.parametrize(
    ("recorded", "actual"),
    [
        ("at 2026-01-02T10:00:00Z", "at 2027-03-04T11:30:00Z"),
        ({"rows": [{"n": 1}, {"n": 5}]}, {"rows": [{"n": 2}, {"n": 6}]}),
    ],
)
def test_a_difference_suggests_the_rule_that_covers_it(recorded, actual):
    assert results(Comparer([results(Comparer(), recorded, actual).rule()]), recorded, actual) is None


@pytest.mark.parametrize("rule", ["", "(unclosed"])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(InputError, match="ignore"):
        Comparer([rule])


def test_both_sides_are_masked():
    known, shaped = "a-known-secret-value", "sk-ant-" + "k" * 24
    comparer = Comparer(redactor=Redactor([Key("KNOWN", known)]))
    assert results(comparer, "[secret] and [redacted]", f"{known} and {shaped}") is None
    shown = str(results(comparer, "nothing", f"{known} and {shaped}"))
    assert known not in shown and shaped not in shown
    assert results(comparer, shaped, f"{shaped}x").excerpts() == ('"[redacted]"', '"[redacted 2]"')


def test_call_ids_and_the_order_of_tools_do_not_count():
    calls = [Message("assistant", (ToolCall("f", {"a": 1}, id),)) for id in "xy"]
    assert Comparer().messages(1, *calls) is None
    f, g = ToolSpec("f"), ToolSpec("g")
    assert Comparer().tools(1, [f, g], [g, f]) is None
    assert Comparer().tools(1, [f], [ToolSpec("f", "new")]).path == "tools.f.description"
