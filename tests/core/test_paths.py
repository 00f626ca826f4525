import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET

from workbench.core.errors import StateError
from workbench.core.paths import format_path, is_under, lookup, overlaps, parse_path, split_assignment
from workbench.debugger.replay.differences import Comparer

PIECES = st.sampled_from([*"a0-.\\\n é=[]\"'", "[0]", '["', '"]', "['", "']", '[""]'])
KEYS = st.lists(PIECES, max_size=5).map("".join) | st.text(max_size=3) | st.integers(-1, 11)


@settings(max_examples=1000)
@given(st.lists(KEYS, max_size=4))
def test_any_keys_survive_being_written_and_read(keys):
    text = format_path(keys)
    assert parse_path(text) == tuple(map(str, keys))
    assert not keys or split_assignment(f'{text}=["="]') == (text, '["="]')


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("L[0]", ("L", 0)),
        ("a[0].b[10][2]", ("a", 0, "b", 10, 2)),
        ('a["k=v"][""].b', ("a", "k=v", "", "b")),
        (r'["a.b\"]\u00e9"]', ('a.b"]é',)),
        ("a['x.y']", ("a", "x.y")),
        (r"a\.b[0]", ("a.b", 0)),
        (r"L\[0].k\=v", ("L[0]", "k=v")),
    ],
)
def test_brackets_hold_an_index_or_a_quoted_key(text, keys):
    assert parse_path(text) == keys


@pytest.mark.parametrize("key", ["tags[]", "user[name]", "[0-9]+", "[007]", "a[", "]"])
def test_other_brackets_are_part_of_the_key(key):
    assert (parse_path(f"a.{key}"), format_path(("a", key))) == (("a", key), f"a.{key}")


def test_an_ignore_rule_with_brackets_is_still_a_pattern():
    assert Comparer(["[0-9]+"]).states(1, {"a": "id 12"}, {"a": "id 345"}) is None
    assert Comparer(["[1]", "id[1]"]).states(1, {"1": "a"}, {"1": "b"})
    assert Comparer(["[1]", "id[1]"]).states(1, {"id": ["a", "a"]}, {"id": ["a", "b"]})


@pytest.mark.parametrize("key", ["k=v", "L[0]", "z-a=1"])
def test_the_rule_offered_for_an_odd_key_covers_only_that_key(key):
    comparer = Comparer([Comparer().states(1, {key: "a"}, {key: "b"}).rule()])
    assert comparer.states(1, {key: "a"}, {key: "b"}) is None
    assert comparer.states(1, {"other": "k"}, {"other": "v"})


def test_escapes():
    assert parse_path(r"hosts.shop\.test.port") == ("hosts", "shop.test", "port")
    assert parse_path(r"C:\temp") == (r"C:\temp",)


@pytest.mark.parametrize("path", ["a..b", ".a", "a.", ["a"], None, ("a", 1.5), ("a", True), "a." * 300 + "a"])
def test_a_bad_path_is_refused(path):
    with pytest.raises(StateError, match="path"):
        parse_path(path)


def test_lookup_tells_absent_from_null():
    tree = {"rows": [{"id": None}], "0": "key", "text": "abc"}
    assert lookup(tree, parse_path("rows.0.id")) is None
    assert lookup(tree, (0,)) == "key"
    for absent in ("rows.1", "rows.-1", "rows.x", "rows.²", "text.0", "rows.0.id.deeper", "rows." + "9" * 5000):
        assert lookup(tree, parse_path(absent)) is UNSET


def test_nesting_is_by_whole_keys():
    assert is_under(("a", 0, "b"), ("a", "0"))
    assert overlaps(("a",), ("a", "b"))
    assert not overlaps(("a",), ("ab",))
