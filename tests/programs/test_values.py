"""The probe's views, packs and edits of live objects."""

import tempfile
import threading
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel, Field

from workbench.probe.state import RefusedError, State, States
from workbench.probe.values import NotDataError, pack, unpack, view


class Tier(Enum):
    GOLD = "gold"
    PLAIN = "plain"


class Line(BaseModel):
    sku: str
    count: int = Field(1, ge=1)


@dataclass
class Order:
    tier: Tier = Tier.PLAIN
    due: date = date(2027, 1, 2)
    lines: list[Line] = field(default_factory=lambda: [Line(sku="tea")])
    prices: dict[int, Decimal] = field(default_factory=lambda: {1: Decimal("2.50")})
    lock: object = field(default_factory=threading.Lock)


def edited(order, **values):
    states = States()
    states.attach(State(order), "shop")
    states.report()
    states.apply({"": {"set": values, "unset": []}}, list(values))
    return states


def test_a_value_is_made_again_with_its_types():
    value = {"order": Order(lock=None), "pair": (1, {2}), 3: b"\xff", "$type": float("inf")}
    assert unpack(pack(value)) == value
    assert pack(Order()) is None and view(Order())["lock"] == "<lock>"


def test_a_recording_cannot_name_what_is_not_loaded_or_acts_when_dropped():
    for name in ("antigravity:Module", "os:system", f"tempfile:{tempfile._TemporaryFileCloser.__name__}"):
        with pytest.raises(NotDataError):
            unpack({"value": {"$type": name, "data": {}}})


def test_an_edit_is_made_in_place_and_keeps_types():
    order = Order()
    lines, tea = order.lines, order.lines[0]
    states = edited(
        order, tier="gold", due="2027-03-04", lines=[view(tea), {"sku": "jam", "count": 2}], prices={"1": "3"}
    )
    assert (order.tier, order.due, order.prices) == (Tier.GOLD, date(2027, 3, 4), {1: Decimal(3)})
    assert order.lines is lines and lines[0] is tea and lines[1] == Line(sku="jam", count=2)
    assert states.report()[""]["set"] == {}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"lines": [{"sku": "tea", "count": 0}]}, "lines.0.count cannot be 0"),
        ({"due": "soon"}, "due cannot be 'soon'"),
        ({"lock": 1}, "read-only"),
        ({"other": 1}, "no field 'other'"),
    ],
)
def test_a_refused_edit_names_the_cause_and_changes_nothing(values, cause):
    order = Order()
    before = view(order)
    with pytest.raises(RefusedError, match=cause):
        edited(order, tier="gold", **values)
    assert view(order) == before
