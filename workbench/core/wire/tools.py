"""Tool definitions. A ToolSpec has no `wire`, so its extra names the shape that it is in."""

from collections.abc import Callable, Iterable

from workbench.core.messages import ToolSpec, Wire
from workbench.core.values import Tree
from workbench.core.wire.fields import given, hint, object_at, rest, text_at

_WIRE = "wb:wire"
_WHOLE = "wb:whole"


def read_function(tool: Tree, wire: Wire, schema_key: str, extra: Tree) -> ToolSpec:
    extra = rest(tool, "name", "description", schema_key) | extra
    own = {_WIRE: wire, **extra} if extra else None
    return ToolSpec(text_at(tool, "name"), text_at(tool, "description"), object_at(tool, schema_key), extra=own)


def read_built_in(tool: Tree, wire: Wire) -> ToolSpec:
    """A tool that is not a function with a schema: only its own provider can be offered it."""
    named = object_at(tool, "custom") or tool
    name = text_at(named, "name") or text_at(tool, "type")
    return ToolSpec(name, text_at(named, "description"), extra={_WIRE: wire, _WHOLE: tool})


def describe(tool: ToolSpec) -> Tree:
    return {"name": tool.name, **given(description=tool.description)}


def schema(tool: ToolSpec) -> Tree:
    return tool.parameters or {"type": "object", "properties": {}}


def write_tools(tools: Iterable[ToolSpec], wire: Wire, write: Callable[[ToolSpec, Tree], Tree]) -> list[Tree]:
    """`write` gets each function and as much of its extra as belongs to this shape."""
    written = []
    for tool in tools:
        own = tool.extra if tool.extra and tool.extra.get(_WIRE) == wire else {}
        if not hint(tool.extra, _WHOLE):
            written.append(write(tool, own))
        elif own:
            written.append(own[_WHOLE])
    return written
