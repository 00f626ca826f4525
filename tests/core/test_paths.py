import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from workbench.core.errors import StateError
from workbench.core.paths import format_path, is_under, lookup, overlaps, parse_path


@given(st.lists(st.text("a0.\\\n é", min_size=1), max_size=4).map(tuple))
def test_any_keys_survive_being_written_and_read(keys):
    assert parse_path(format_path(keys)) == keys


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
