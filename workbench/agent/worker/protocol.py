"""The bodies of the packets that concern an agent."""

from typing import Any

import msgspec

from workbench.conversation.agent import AgentInfo

TOP = 0
"""The handle of the agent that the worker loaded."""


class Description(msgspec.Struct):
    """An agent in the worker, which requests name by its `handle`. `timeouts` are its tools'."""

    handle: int
    info: AgentInfo
    timeouts: dict[str, float]


class Request(msgspec.Struct, array_like=True):
    """What is asked of the agent with this `handle`, whose history in the run is that of `agent`."""

    handle: int
    agent: int
    body: msgspec.Raw

    def read(self, kind: Any) -> Any:
        return msgspec.json.decode(self.body, type=kind)
