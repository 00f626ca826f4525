"""The agent that a replay's loop talks to: the real one where there is one, and the recording for the rest."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from msgspec.structs import replace

from workbench.agent.launch import Launch
from workbench.conversation.agent import Agent, AgentInfo, Emit, LoadHook, Setup, Write
from workbench.core.changes import Change
from workbench.core.errors import InputError
from workbench.core.keys.masks import require_unmasked
from workbench.core.messages import ToolCall, ToolSpec
from workbench.core.steps import USER, ModelReplied, PromptSet, ToolFinished
from workbench.core.values import Tree
from workbench.core.view import Prompt, View
from workbench.debugger.replay.plan import Plan, has_prompt, has_tools

_TYPES = ((bool, "boolean"), (int | float, "number"), (str, "string"), (list, "array"), (dict, "object"))


class StandIn:
    """`live_model` and `live_tools` say what is live just now. No hook ever runs through it.

    `prepare` is awaited before each request is set up. It gives the newest view and the recording's prompt there,
    or None where no request will follow.
    """

    info = AgentInfo(name="replay")
    prepare: Callable[[], Awaitable[tuple[View, Prompt | None]]]

    def __init__(self, plan: Plan) -> None:
        self.launch, self.live_model, self.live_tools = plan.launch, plan.live_model, plan.live_tools
        self.real: Agent | None = None
        self.inferred: tuple[ToolSpec, ...] = ()
        self._keeps_prompt = plan.system_prompt is not None
        self._tools: tuple[ToolSpec, ...] | None = None

    def take(self, launch: Launch, agent: Agent) -> None:
        self.launch, self.real, self._tools = launch, agent, None

    @property
    def _agent(self) -> Agent:
        if self.real is None:
            raise InputError("This replay has no agent or model to go live with")
        return self.real

    def not_its_own(self, step: PromptSet) -> PromptSet | None:
        """What is left of a recorded prompt step without the parts that the agent or the plan now supplies."""
        if has_prompt(self.launch) and step.source != "edit" and step.by != USER:
            return None
        if self._keeps_prompt:
            step = replace(step, system=None, source=None)
        if has_tools(self.launch):
            step = replace(step, tools=None)
        if self.live_model:
            step = replace(step, model=None, options=None)
        return step if any(getattr(step, name) is not None for name in Prompt.__struct_fields__) else None

    async def setup(self, view: View) -> Setup:
        view, recorded = await self.prepare()
        now = view.prompt
        if recorded is None:
            return Setup(system=None, tools=None, model=now.model, options=now.options)
        kept = Setup(system=None, tools=None, model=recorded.model, options=recorded.options)
        if self.real is None:
            return kept
        if self.real.info.prompt_reads_state:
            require_unmasked("The state", view.state, view.masks)
        own = await self.real.setup(view)
        self._tools = own.tools or ()
        if not self.live_model:
            return replace(kept, system=own.system, tools=own.tools)
        return replace(own, tools=self.inferred) if own.tools is None and not now.tools else own

    async def effectful(self, view: View) -> set[str]:
        """The agent's tools that have side effects today, whatever the recording says of them."""
        if self._tools is None:
            self._tools = (await self._agent.setup(view)).tools or ()
        return {tool.name for tool in self._tools if tool.side_effects}

    async def call_model(self, view: View, emit: Emit) -> ModelReplied:
        return await self._agent.call_model(view, emit)

    async def call_tool(self, view: View, call: ToolCall, write: Write) -> ToolFinished:
        return await self._agent.call_tool(view, call, write)

    async def load_context(self, view: View, hook: LoadHook) -> Tree | None:
        return None

    async def context_updated(self, view: View, changes: tuple[Change, ...]) -> None:
        return None

    async def parse(self, text: str) -> Any:
        return text


def infer_tools(calls: Iterable[ToolCall]) -> tuple[ToolSpec, ...]:
    """Schemas for an import that has none, so that a live model can make the calls that it shows."""
    tools: dict[str, Tree] = {}
    for call in calls:
        known = tools.setdefault(call.name, {})
        for name, value in call.args.items():
            known[name] = known.get(name) or _schema(value)
    return tuple(ToolSpec(name, "", {"type": "object", "properties": known}) for name, known in tools.items())


def _schema(value: Any) -> Tree:
    schema: Tree = next(({"type": name} for kind, name in _TYPES if isinstance(value, kind)), {})
    if isinstance(value, list):
        return schema | {"items": _schema(value[0]) if value else {}}
    if isinstance(value, dict):
        return schema | {"properties": {key: _schema(item) for key, item in value.items()}}
    return schema
