import copy
import dataclasses
import heapq
import json
import pickle
import tracemalloc
from typing import Any

import pydantic
import pytest

from workbench.core.read_only import read_only
from workbench.core.values import FrozenDict, encode, freeze, thaw

STATE = {"q": [1, 5], "a": {"q": [2]}, "rows": [[3], [4]], "people": [{"q": [6]}]}


class Loose(pydantic.BaseModel):
    q: Any
    a: dict[str, Any]
    people: list[Any]


@dataclasses.dataclass
class Holder:
    value: Any


@pytest.mark.parametrize("stored", [freeze, FrozenDict])
@pytest.mark.parametrize(
    "reach",
    [
        lambda view: view["q"],
        lambda view: view.get("a").get("q"),
        lambda view: dict(view)["q"],
        lambda view: {**view}["a"]["q"],
        lambda view: (lambda q, **_: q)(**view),
        lambda view: view.copy()["q"],
        lambda view: copy.copy(view)["q"],
        lambda view: (view | {})["q"],
        lambda view: ({} | view)["q"],
        lambda view: next(iter(view.values())),
        lambda view: view.values().mapping["q"],
        lambda view: dict(view.items())["q"],
        lambda view: view["rows"][:1][0],
        lambda view: view["rows"].copy()[0],
        lambda view: (view["rows"] * 2)[0],
        lambda view: next(reversed(view["rows"])),
        lambda view: heapq.heappop(view["rows"]),
        lambda view: heapq.heappop(view["people"])["q"],
        lambda view: Loose.model_validate(view).q,
        lambda view: Loose.model_validate(view).a["q"],
        lambda view: Loose(**view).people[0]["q"],
        lambda view: dataclasses.asdict(Holder(view))["value"]["q"],
    ],
)
def test_no_way_of_reading_gives_a_list_of_the_state(stored, reach):
    state = stored(copy.deepcopy(STATE))
    heapq.heappush(found := reach(read_only(state)), 0)
    assert (found[0], state) == (0, STATE)


def test_a_copy_is_dicts_and_lists():
    view = read_only(freeze(STATE))
    assert isinstance(view, dict) and isinstance(view["q"], list) and view["q"] is view["q"]
    assert (view, repr(view), view.get("gone", 1)) == (STATE, repr(STATE), 1)
    assert json.loads(json.dumps(view)) == json.loads(encode(view)) == thaw(view) == STATE
    assert json.loads(pydantic.TypeAdapter(Any).dump_json(view)) == STATE
    for plain in (copy.deepcopy(view), pickle.loads(pickle.dumps(view))):
        plain["people"][0]["q"].append(7)
    assert view == STATE


@pytest.mark.parametrize("change", ["v['x'] = 1", "v['q'].append(1)", "v['people'][0].clear()", "v['rows'][0].sort()"])
def test_a_copy_refuses_changes(change):
    with pytest.raises(TypeError, match="read-only"):
        exec(change, {"v": read_only(freeze(STATE))})


def test_freezing_a_copy_takes_its_changes_so_far_and_shares_what_was_not_read():
    view = read_only(state := freeze(STATE))
    heapq.heappush(view["q"], 0)
    frozen = freeze(view)
    heapq.heappush(view["q"], 9)
    assert frozen["q"] == [0, 5, 1] and frozen["rows"] is state["rows"]


def test_what_is_not_read_is_not_copied():
    state = freeze({"a": {"q": [1], "rows": [{"id": number} for number in range(10_000)]}})
    tracemalloc.start()
    try:
        assert read_only(state)["a"]["q"] == [1]
        assert tracemalloc.get_traced_memory()[1] < 20_000
    finally:
        tracemalloc.stop()
