import copy
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.core.errors import InputError
from workbench.debugger.breakpoints import Breakpoint
from workbench.debugger.conditions import holds

NAMES = {"args": {"n": 3}, "result": "Sold out", "state": {"log": [1, 2], "items": None}, "turn": 4, "cost": 0.25}
PIECES = (
    "state args result turn cost . log n [ ] ( ) , : 0 -1 1e999 99999 'x' '%9d' + - * / // % ** == < in is not and or "
    "if else len str int float round sum max lower true null lambda for := f'{turn}' __class__ \0 \ud800"
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("args.n == 3 and state.log[-1] == 2", True),
        ("'sold' in lower(result)", True),
        ("state.items == null", True),
        ("turn % 2 == 0 and round(cost * 2, 1) == 0.5", True),
        ("state.missing > 1", False),
        ("result > 1", False),
        ("state.__class__", False),
        ("len(str([[0] * 99999] * 99999))", False),
        ("round(1, -999999999)", False),
    ],
)
def test_a_condition_reads_values(text, expected):
    assert holds(text, NAMES) is expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("state.log.clear()", "can call only"),
        ("__import__('os')", "can call only"),
        ("args.n =", "Not a complete expression"),
        ("result == sold", "Unknown name sold"),
        ("9 ** 9 ** 9", "cannot use"),
        ("(turn := 1)", "cannot use"),
        ("[x for x in state]", "cannot use"),
        ("1 + " * 400 + "1", "at most 1000"),
    ],
)
def test_a_bad_condition_is_refused_as_it_is_entered(text, cause):
    with pytest.raises(InputError, match=cause):
        Breakpoint("before_tool", condition=text)


OPERANDS = st.sampled_from(["state", "state.log", "args.n", "result", "turn", "null", "1e999", "-1", "'%s'", "len"])
SHAPES = ["({} + {})", "({} * {})", "({} % {})", "({} // {})", "{}[{}]", "({} in {})", "[{}, {}]", "[0][{}:{}]"]
SHAPES += [f"{name}({{}}, {{}})" for name in ("round", "sum", "max", "int", "str")]
EXPRESSIONS = st.recursive(OPERANDS, lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner))


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@settings(max_examples=400)
@given(EXPRESSIONS | st.lists(st.sampled_from(PIECES.split(" ")), max_size=8).map(" ".join) | st.text())
def test_no_condition_changes_anything_or_raises_another_error(text):
    names = copy.deepcopy(NAMES)
    with suppress(InputError):
        holds(text, names)
    assert names == NAMES
