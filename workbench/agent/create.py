"""`create_agent`: checks an agent's definition, and builds it."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from workbench.agent.hooks import AgentHooks
from workbench.agent.local import LocalAgent, as_tree
from workbench.agent.mcp.tools import read_servers
from workbench.agent.models.model import Model
from workbench.agent.models.replies import format_option
from workbench.agent.tools.deps import Deps
from workbench.agent.tools.functions import Tool, define_tool
from workbench.core.errors import InputError
from workbench.core.values import Tree


def create_agent(
    *,
    name: str,
    model: str | Model,
    system_prompt: str | Callable[[Tree], Any] = "",
    tools: Iterable[Tool | Callable[..., Any]] = (),
    mcp_servers: Mapping[str, Any] | str | Path | None = None,
    context: Any = None,
    context_provider: Callable[[], Any] | None = None,
    hooks: AgentHooks = AgentHooks(),
    max_retries: int = 3,
    response_format: Any = None,
    model_options: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    parallel_tools: bool = False,
    deps: Any = None,
) -> LocalAgent:
    """`model` is a litellm name or a `function_model`. `context` and `metadata` seed a new session."""
    if context is not None and context_provider is not None:
        raise InputError("Give an agent context or context_provider, not both")
    if not isinstance(model, str | Model) or not model:
        raise InputError(f"model is a litellm name or function_model(...), not {model!r}")
    if max_retries < 0:
        raise InputError(f"max_retries cannot be negative, and is {max_retries}")
    format_option(response_format)
    defined: dict[str, Tool] = {}
    for tool in (each if isinstance(each, Tool) else define_tool(each) for each in tools):
        if defined.setdefault(tool.spec.name, tool) is not tool:
            raise InputError(f"Two tools are named {tool.spec.name}")
    return LocalAgent(
        name=name,
        model=model,
        system_prompt=system_prompt,
        tools=defined,
        servers=read_servers(mcp_servers) if mcp_servers else {},
        context=as_tree(context or {}, "context"),
        context_provider=context_provider,
        hooks=hooks,
        max_retries=max_retries,
        response_format=response_format,
        model_options=dict(model_options or {}),
        metadata=as_tree(metadata or {}, "metadata"),
        parallel_tools=parallel_tools,
        deps=Deps(deps),
    )
