"""Which running tool call a new conversation is a sub-agent of. No request says so, so the evidence is weighed."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from workbench.conversation.calls import Call
from workbench.core.assembler import SeenRequest
from workbench.core.values import encode
from workbench.recorder.conversation import Conversation

_SHORTEST_MATCH = 4
_PYDANTIC_AI_OUTPUT = "final_result"


class Evidence(NamedTuple):
    """The characters of a call's arguments that a request quotes, the words of the tool's name that its system prompt
    has, and whether the call has no sub-agent yet. Of several, the greatest is the best.
    """

    quoted: int
    named: int
    free: bool


def find_caller(
    request: SeenRequest, conversations: Iterable[Conversation], *, needs_quote: bool
) -> tuple[Conversation, Call] | None:
    """The likeliest call and the conversation that made it. Of equals, the first."""
    text = "\n".join(message.content for message in (*request.system, *request.history))
    candidates: dict[tuple[Conversation, Call], Evidence] = {}
    for caller in conversations:
        same_prompt = caller.transcript.prompt == request.prompt
        starts_over = same_prompt and caller.transcript.keys[:1] == request.keys[:1]
        if starts_over or not caller.delivered:
            continue
        for tool in caller.tools:
            free = tool not in caller.subagents.values()
            evidence = Evidence(_quoted(tool, text), _named(tool, request.prompt), free)
            plausible = evidence.quoted or not (needs_quote or same_prompt)
            if plausible and not _is_answer(tool, caller):
                candidates[caller, tool] = evidence
    return max(candidates, key=candidates.__getitem__, default=None)


def _quoted(tool: Call, text: str) -> int:
    arguments = tool.request.args.values() if tool.request else ()
    return sum(len(each) for each in arguments if isinstance(each, str) and _occurs(each, text))


def _named(tool: Call, prompt: str) -> int:
    return sum(_occurs(word.lower(), prompt.lower()) for word in re.findall("[A-Z]?[a-z]+", tool.name))


def _occurs(part: str, text: str) -> bool:
    return len(part) >= _SHORTEST_MATCH and part in text


def _is_answer(tool: Call, caller: Conversation) -> bool:
    """Structured output comes as a call that nothing runs, and which therefore stays open."""
    prompt = caller.view.history.prompt
    forced = len(prompt.tools) == 1 and encode(tool.name) in encode(prompt.options.get("tool_choice"))
    return forced or tool.name.startswith(_PYDANTIC_AI_OUTPUT)
