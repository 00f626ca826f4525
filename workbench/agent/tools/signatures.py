"""A function's JSON Schema and argument checks, from its hints and docstring."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import docstring_parser
import pydantic
from pydantic.json_schema import GenerateJsonSchema

from workbench.core.errors import InputError
from workbench.core.values import Tree, encode

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(frozen=True, slots=True)
class Signature:
    name: str
    description: str
    schema: Tree
    takes_context: bool
    bind: Callable[[Tree], tuple[list[Any], dict[str, Any]]]


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def read_signature(function: Callable[..., Any], context_type: type) -> Signature:
    source = function.func if isinstance(function, partial) else function
    name = getattr(source, "__name__", type(source).__name__)
    doc = docstring_parser.parse(inspect.getdoc(source) or "")
    try:
        namespace = {context_type.__name__: context_type}
        everything = list(inspect.signature(function, locals=namespace, eval_str=True).parameters.values())
        first = everything[0].annotation if everything else None
        takes_context = (typing.get_origin(first) or first) is context_type
        bound = function.keywords if isinstance(function, partial) else {}
        parameters = [p for p in everything[takes_context:] if p.kind not in _VARIADIC and p.name not in bound]
        open_ended = any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in everything)
        model = _arguments_model(parameters, {each.arg_name: each.description for each in doc.params}, open_ended)
        schema = model.model_json_schema(schema_generator=_Untitled)
    except (NameError, TypeError, ValueError, pydantic.PydanticUserError) as error:
        raise InputError(f"Cannot make a tool of {name}: {str(error).splitlines()[0]}") from error
    del schema["title"]
    return Signature(name, (doc.description or "").strip(), schema, takes_context, partial(_bind, model, parameters))


def _arguments_model(
    parameters: list[inspect.Parameter], descriptions: dict[str, str | None], open_ended: bool
) -> type[pydantic.BaseModel]:
    """Fields go by alias, so that a parameter may be called `schema` or `json`."""
    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        described: dict[str, Any] = {"description": text} if (text := descriptions.get(parameter.name)) else {}
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"field{index}"] = (Annotated[hint, pydantic.Field(alias=parameter.name, **described)], default)
    config = pydantic.ConfigDict(extra="allow" if open_ended else "forbid")
    return pydantic.create_model("Arguments", __config__=config, **fields)


def explain(error: pydantic.ValidationError) -> str:
    problems = error.errors(include_url=False)
    return "; ".join(": ".join(filter(None, [".".join(map(str, each["loc"])), each["msg"]])) for each in problems)


def _bind(
    model: type[pydantic.BaseModel], parameters: list[inspect.Parameter], args: Tree
) -> tuple[list[Any], dict[str, Any]]:
    try:
        checked = model.model_validate_json(encode(args))
    except pydantic.ValidationError as error:
        raise InputError(explain(error)) from error
    positional, named = [], dict(checked.model_extra or {})
    for index, parameter in enumerate(parameters):
        value = getattr(checked, f"field{index}")
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(value)
        else:
            named[parameter.name] = value
    return positional, named
