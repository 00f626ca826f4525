import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET

from workbench.core import view
from workbench.core.changes import Change, apply_changes, diff, inverse, plan, redo
from workbench.core.errors import StateError
from workbench.core.paths import format_path
from workbench.core.steps import Started, StateChanged
from workbench.core.values import freeze, same

keys = st.sampled_from(["a", "b.c", "0", "1"])
leaves = st.sampled_from([None, True, 1, 1.0, "x"])
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=6)
trees = st.dictionaries(keys, values)


def set_plainly(node, path, value):
    """The same write on ordinary dicts and lists. It raises where the path does not fit."""
    key, *rest = path
    if not isinstance(node, dict | list):
        raise TypeError
    if isinstance(node, dict):
        if value is not UNSET:
            node.setdefault(key, None)
    elif (key := int(key)) == len(node) and value is not UNSET:
        node.append(None)
    if rest:
        if node[key] is None and value is not UNSET:
            node[key] = {}
        set_plainly(node[key], rest, value)
    elif value is UNSET:
        del node[key]
    else:
        node[key] = copy.deepcopy(value)


@settings(max_examples=200)
@given(trees, st.lists(st.tuples(st.lists(keys, min_size=1, max_size=3), values | st.just(UNSET)), max_size=4))
def test_paths_behave_as_on_a_plain_dict(plain, writes):
    state = freeze(plain)
    for path, value in writes:
        try:
            set_plainly(plain, path, value)
        except (TypeError, ValueError, LookupError):
            if value is not UNSET:
                with pytest.raises(StateError, match="Cannot set"):
                    plan(state, [(format_path(path), value)])
                continue
        state = apply_changes(state, plan(state, [(format_path(path), value)]))
        assert same(state, plain)


@given(trees, trees)
def test_a_diff_applies_and_can_be_undone(old, new):
    before = freeze(old)
    changes = list(diff(before, freeze(new)))
    after = apply_changes(before, changes)
    assert same(after, new)
    assert same(before, old)
    assert same(apply_changes(after, inverse(changes)), old)
    assert same(apply_changes(before, redo(before, changes)), new)


def test_rewriting_a_large_object_stores_one_leaf_and_shares_the_rest():
    prices = {f"p{n}": {"euros": n} for n in range(500)}
    state = freeze({"prices": prices})
    changes = plan(state, [("prices", prices | {"p7": {"euros": 0}})])
    assert changes == (Change(("prices", "p7", "euros"), 7, 0),)
    assert apply_changes(state, changes)["prices"]["p8"] is state["prices"]["p8"]


def test_an_insertion_is_one_change():
    assert plan(freeze({"log": [1, 2]}), [("log", [0, 1, 2])]) == (Change(("log", 0), new=0),)


def test_recorded_changes_fit_another_tree():
    state = freeze({"log": [], "fee": 9})
    fitted = redo(state, [Change(("log", 4), new="x"), Change(("fee",), 1, 2), Change(("gone",), old=1)])
    assert fitted == (Change(("log", 0), new="x"), Change(("fee",), 9, 2))


def test_a_change_that_does_not_fit_is_named():
    with pytest.raises(StateError, match=r"a\.b does not fit"):
        apply_changes(freeze({"a": 1}), [Change(("a", "b"), new=2)])


def test_folding_many_writes_applies_them_together(monkeypatch):
    applied = []
    monkeypatch.setattr(view, "apply_changes", lambda *args: applied.append(args) or apply_changes(*args))
    writes = [StateChanged(changes=(Change(("log", n), new=n),)) for n in range(50)]
    assert (view.fold([Started(state={"log": []}), *writes]).state, len(applied)) == ({"log": list(range(50))}, 1)
