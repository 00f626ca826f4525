import pickle

from hypothesis import given
from hypothesis import strategies as st

from tests.support.debugging import Harness, put
from tests.support.replays import answer, get, imported
from workbench.core.changes import Change
from workbench.debugger.compare import compare
from workbench.debugger.compare_alignment import align, word_difference
from workbench.debugger.edits import Edit


def longest_common(a, b):
    row = [0] * (len(b) + 1)
    for item in a:
        above, row = row, [0]
        for j, other in enumerate(b):
            row.append(above[j] + 1 if item == other else max(above[j + 1], row[j]))
    return row[-1]


@given(st.text("abc", max_size=25), st.text("abc", max_size=25))
def test_alignment_is_complete_and_as_long_as_it_can_be(a, b):
    pairs = list(align(a, b))
    assert [i for i, _ in pairs if i is not None] == list(range(len(a)))
    assert [j for _, j in pairs if j is not None] == list(range(len(b)))
    matched = [a[i] == b[j] for i, j in pairs if None not in (i, j)]
    assert all(matched) and len(matched) == longest_common(a, b)


def test_insertions_do_not_shift_100_000_repetitive_steps():
    a = [n % 6 for n in range(100_000)]
    b = ["first", *a[:30_000], *["new"] * 1000, *a[30_000:], "last"]
    assert sum(None in pair for pair in align(a, b)) == 1002


def test_words():
    assert word_difference("You get 100.00 EUR", "You get 170.00 EUR back") == (
        ("same", "You get "),
        ("removed", "100.00"),
        ("added", "170.00"),
        ("same", " EUR"),
        ("added", " back"),
    )
    assert len(str(word_difference("word " * 50_000 + "a", "word " * 50_000 + "b"))) < 1000


async def test_an_inserted_edit_does_not_shift_the_rest(store):
    harness = Harness(store)
    first = await harness.branch(put("fee", 50), 'get {"key": "fee"}', "bye")
    second = await harness.debugger.edit(first, Edit.setting([("fee", 15)]), 5)
    await harness.go_on(second)
    comparison = pickle.loads(pickle.dumps(compare(store, first.ref, second.ref)))
    differing = [(row.status, row.a, row.b) for row in comparison.rows if row.status != "same"]
    assert differing == [("added", None, 7), ("changed", 11, 12), ("changed", 12, 13)]
    found = comparison.first_difference
    assert (comparison.first_row, found.path, found.recorded, found.actual) == (7, "fee", 50, 15)
    assert comparison.state == [Change(("fee",), 50, 15)] and comparison.a.totals.model_calls == 5


def test_ids_do_not_count_and_a_longer_branch_differs(store):
    one, other = (imported(store, "go", [get("a", id)], (id, "A"), answer("ok")) for id in "12")
    assert one.ref != other.ref and compare(store, one.ref, other.ref).same
    comparison = compare(store, one.fork(1).ref, other.ref)
    assert not comparison.same and comparison.first_difference.step == 2
