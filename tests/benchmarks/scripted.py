"""The agent under measurement. A turn is 200 characters, a tool call that writes a leaf and returns 500, then 500."""

import asyncio
import itertools
import random
import time

from workbench import ToolCall, ToolContext, create_agent, function_model

CHUNKS_A_SECOND = 2000
BUSY_SECONDS = 3

_random = random.Random(0)
_SYLLABLES = [first + vowel for first in "bdfghklmnprstvz" for vowel in "aeiou"]
WORDS = list(dict.fromkeys("".join(_random.choices(_SYLLABLES, k=_random.randint(1, 4))) for _ in range(30_000)))
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
_TEXT = " ".join(_random.choices(WORDS, cum_weights=_ZIPF, k=20_000))


def prose(seed, size):
    """Made-up words that are as unevenly common as real ones."""
    start = seed * 7919 % len(_TEXT)
    return (_TEXT[start : start + size] + _TEXT * (size // len(_TEXT)) + _TEXT[: size % len(_TEXT)])[:size]


def question(turn):
    return f"{turn} {prose(3 * turn, 200)}"


def tree(levels):
    return {f"k{key}": tree(levels - 1) if levels > 1 else f"value {key}" for key in range(10)}


def leaf(turn, levels=3):
    return ".".join(f"k{turn // 10**level % 10}" for level in range(levels))


async def set_leaf(ctx: ToolContext, turn: int) -> str:
    """Write one leaf."""
    await ctx.update_context({f"data.{leaf(turn)}": f"turn {turn}"})
    return prose(3 * turn + 1, 500)


def crunch() -> str:
    """Keep a core busy."""
    deadline = time.monotonic() + BUSY_SECONDS
    while time.monotonic() < deadline:
        sum(range(10_000))
    return "done"


async def load_table(ctx: ToolContext) -> str:
    """Write 100,000 objects, and return 5 MB."""
    await ctx.update_context({"table": [{"id": number} for number in range(100_000)]})
    return prose(0, 5_000_000)


async def _stream():
    began = time.monotonic()
    for number in range(CHUNKS_A_SECOND * BUSY_SECONDS):
        yield f"**{WORDS[number]}**\n\n" if number % 60 == 59 else f"{WORDS[number]} "
        await asyncio.sleep(began + number / CHUNKS_A_SECOND - time.monotonic())


def _reply(request):
    last = request.messages[-1]
    if last.role != "user":
        return prose(len(request.messages), 500)
    if last.content == "stream":
        return _stream()
    if last.content in ("crunch", "load_table"):
        return ToolCall(name=last.content)
    return ToolCall(name="set_leaf", args={"turn": int(last.content.split()[0])})


agent = create_agent(
    name="scripted", model=function_model(_reply), tools=[set_leaf, crunch, load_table], context={"data": tree(3)}
)
