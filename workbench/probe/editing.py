"""Change live objects in place so that their view is the wanted one, keeping their types."""

import sys
import typing
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from functools import partial
from typing import Any

from .values import fields_of, is_model, placeholder, view

MISSING: Any = object()
_JSON = (str, int, float, bool, type(None), list, dict)


class RefusedError(Exception):
    """The value does not fit the place. The message names both."""


def hints_of(kind: Any) -> dict[str, Any]:
    """The declared types of a class's fields."""
    if fields := getattr(kind, "__pydantic_fields__", None):
        return {name: field.rebuild_annotation() for name, field in fields.items()}
    with suppress(NameError, TypeError):  # A type that is imported only for checkers.
        return typing.get_type_hints(kind, include_extras=True)
    return {name: hint for name, hint in getattr(kind, "__annotations__", {}).items() if not isinstance(hint, str)}


def _item_hint(hint: Any, key: Any) -> Any:
    arguments = [each for each in typing.get_args(hint) if each is not type(None)]
    origin = typing.get_origin(hint)
    if origin is None:
        return hints_of(hint).get(key, Any) if isinstance(hint, type) else Any
    if isinstance(origin, type) and hasattr(origin, "__iter__"):
        return arguments[-1] if arguments else Any
    return _item_hint(arguments[0], key) if len(arguments) == 1 or origin is typing.Annotated else Any


def convert(value: Any, hint: Any, path: str) -> Any:
    """A JSON value as the declared type. pydantic does this, since every supported framework brings it."""
    pydantic = sys.modules.get("pydantic")
    while "Required" in str(typing.get_origin(hint)):
        hint = typing.get_args(hint)[0]
    if hint is Any or pydantic is None:
        return value
    try:
        adapter = pydantic.TypeAdapter(tuple[hint], config={"arbitrary_types_allowed": True})
        return adapter.validate_python([value])[0]
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, [path, *first["loc"][1:]]))
        raise RefusedError(f"{place} cannot be {first['input']!r}: {first['msg']}") from None
    except (pydantic.PydanticUserError, NameError):  # pydantic cannot check this type.
        return value


class Edit:
    """Works out every assignment first, so that a refusal leaves all as it was. Then call `make`."""

    def __init__(self) -> None:
        self.assignments: list[Callable[[], object]] = []

    def make(self) -> None:
        for assign in self.assignments:
            assign()

    def merge(self, live: Any, hint: Any, old: Any, new: Any, path: str) -> Any:
        """The object for a place whose view is to go from `old` to `new`: the same one, where it can be changed."""
        if old == new and type(old) is type(new) and live is not MISSING:
            return live
        if live is not MISSING and old == placeholder(live):
            raise RefusedError(f"{path} is a {type(live).__name__}, which is read-only")
        if isinstance(old, dict) and isinstance(new, dict):
            if isinstance(live, MutableMapping):
                return self._merge_mapping(live, hint, old, new, path)
            if (fields := fields_of(live)) is not None:
                return self._merge_object(live, fields, old, new, path)
        if isinstance(live, list) and isinstance(old, list) and isinstance(new, list) and len(live) == len(old):
            return self._merge_list(live, hint, old, new, path)
        return convert(new, _hint_or_type(hint, live), path)

    def _merge_mapping(self, live: Any, hint: Any, old: dict[str, Any], new: dict[str, Any], path: str) -> Any:
        keys = {str(view(key)): key for key in live}
        for name in old.keys() - new.keys():
            self.assignments.append(partial(live.pop, keys.get(name), None))
        for name, item in new.items():
            key = keys.get(name, name)
            value = self.merge(live.get(key, MISSING), _item_hint(hint, key), old.get(name), item, f"{path}.{name}")
            if name not in old or old[name] != item:
                self.assignments.append(partial(live.__setitem__, key, value))
        return live

    def _merge_object(
        self, live: Any, fields: dict[str, Any], old: dict[str, Any], new: dict[str, Any], path: str
    ) -> Any:
        hints = hints_of(type(live))
        for name in old.keys() - new.keys():
            raise RefusedError(f"{path}.{name} is a field of {type(live).__name__}, and cannot be deleted")
        for name, item in new.items():
            if name not in fields:
                raise RefusedError(f"{type(live).__name__} has no field {name!r}")
            if old.get(name, MISSING) != item:
                value = self.merge(fields[name], hints.get(name, Any), old.get(name), item, f"{path}.{name}")
                self.assignments.append(partial(set_field, live, name, value))
        return live

    def _merge_list(self, live: list[Any], hint: Any, old: list[Any], new: list[Any], path: str) -> Any:
        item_hint = _hint_or_type(_item_hint(hint, 0), live[0] if live else None)
        unused = list(zip(old, live, strict=True))
        items = []
        for index, item in enumerate(new):
            place = 0 if len(old) == len(new) else next((at for at, pair in enumerate(unused) if pair[0] == item), None)
            before, kept = (None, MISSING) if place is None else unused.pop(place)
            items.append(self.merge(kept, item_hint, before, item, f"{path}.{index}"))
        self.assignments.append(partial(live.__setitem__, slice(None), items))
        return live


def _hint_or_type(hint: Any, live: Any) -> Any:
    """Where no type is declared, a value that is not plain JSON keeps the type that it has."""
    return type(live) if hint is Any and live is not MISSING and type(live) not in _JSON else hint


def set_field(owner: Any, name: str, value: Any) -> None:
    """Also of a frozen object."""
    object.__setattr__(owner, name, value)
    if is_model(owner):
        owner.__pydantic_fields_set__.add(name)
