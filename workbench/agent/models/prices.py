"""litellm's price list, read as a file, for the processes that importing litellm would stall."""

import importlib.util
import re
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from workbench.core.steps import ModelReplied, Usage
from workbench.core.values import Tree

_LONG_CONTEXT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


class _Listing(msgspec.Struct):
    mode: str = ""
    litellm_provider: str = ""


@cache
def price_list() -> dict[str, msgspec.Raw]:
    """Each model's row. Left as JSON until it is needed, the list loads ten times faster."""
    if not (spec := importlib.util.find_spec("litellm")) or not spec.origin:
        return {}
    file = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    return msgspec.json.decode(file.read_bytes(), type=dict[str, msgspec.Raw])


@cache
def model_names() -> list[str]:
    """The chat models, those of the best-known providers first."""
    listings = {name: msgspec.json.decode(row, type=_Listing) for name, row in price_list().items()}
    chat = {name: each.litellm_provider for name, each in listings.items() if each.mode in ("chat", "responses")}
    names = {name if "/" in name or not provider.isalpha() else f"{provider}/{name}" for name, provider in chat.items()}
    return sorted(names, key=lambda name: (not name.startswith(("openai/", "anthropic/", "gemini/")), name))


def priced(reply: ModelReplied, asked_for: str) -> ModelReplied:
    """A provider's reply with its cost and context window. A gateway's own figure comes before the list's."""
    listed = price_list().get(reply.model) or price_list().get(asked_for)
    row: Tree = msgspec.json.decode(listed) if listed else {}
    raw = reply.raw or {}
    cost = (raw.get("usage") or {}).get("cost")
    if not isinstance(cost, int | float):
        cost = _cost(row, reply.usage, raw) if reply.usage else None
    window = row.get("max_input_tokens")
    return replace(reply, cost=cost and float(cost), context_window=window if isinstance(window, int) else None)


def estimate_cost(model: str, options: Tree, usage: Usage) -> float | None:
    """What a call would cost, at the prices among its options or else the list's. None if they are unknown."""
    name = model.replace("responses/", "")
    spellings = (f"{options.get('custom_llm_provider')}/{name}", name, name.partition("/")[2])
    listed = next(filter(None, map(price_list().get, spellings)), None)
    given = {key: price for key, price in options.items() if "cost" in key and isinstance(price, int | float)}
    row: Tree = msgspec.json.decode(listed) if listed else {}
    return _cost(row | given, usage, {"service_tier": options.get("service_tier")})


def _cost(row: Tree, usage: Usage, raw: Tree) -> float | None:
    if "input_cost_per_token" not in row or "output_cost_per_token" not in row:
        return None
    bands = sorted((int(match[2]), match[1]) for match in map(_LONG_CONTEXT.fullmatch, row) if match)
    band = next((suffix for size, suffix in reversed(bands) if usage.input_tokens > size * 1000), "")
    tier = f"_{raw.get('service_tier')}"

    def rate(*kinds: str) -> float:
        keys = (kind + suffix for kind in (*kinds, "input_cost_per_token") for suffix in (band + tier, band, tier, ""))
        return float(next(row[key] for key in keys if key in row))

    counts = raw.get("usage") or {}
    written = counts.get("cache_creation_input_tokens") or 0
    for_an_hour = (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return float(
        max(0, usage.input_tokens - usage.cached_tokens - written) * rate()
        + usage.cached_tokens * rate("cache_read_input_token_cost")
        + (written - for_an_hour) * rate("cache_creation_input_token_cost")
        + for_an_hour * rate("cache_creation_input_token_cost_above_1hr", "cache_creation_input_token_cost")
        + usage.output_tokens * rate("output_cost_per_token")
    )
