"""A refund agent with one planted bug. Its tools are real; its model is a script, so it needs no key."""

import json
import re
from typing import Any, Literal

from workbench import Request, ToolCall, ToolContext, ToolResult, create_agent, define_tool, function_model

ORDERS: dict[str, dict[str, Any]] = {
    "A-1001": {"item": "Espresso grinder", "total": 200, "customer": {"name": "Zoë Müller", "tier": "gold"}},
    "A-1002": {"item": "Milk jug", "total": 40, "customer": {"name": "Kenji Sato", "tier": "new"}},
}
FEE_PCT = {"sealed": 0, "opened": 15, "damaged": 50}
POLICY = """You handle returns for a coffee equipment shop. Look the order up, assess the return, and calculate \
the refund with your tools. Issue it only when the customer agrees.

The restocking fee is 0% for sealed items, 15% for opened items and 50% for damaged items."""


def _done(ctx: ToolContext, step: str) -> list[str]:
    return [*ctx.context["completed_steps"], step]


async def lookup_order(ctx: ToolContext, order_id: str) -> dict[str, Any]:
    """Find an order by its id, such as A-1001."""
    if order_id not in ORDERS:
        raise LookupError(f"There is no order {order_id}")
    order = {"id": order_id, **ORDERS[order_id]}
    await ctx.update_context({"order": order, "completed_steps": _done(ctx, "lookup")})
    return order


def assess_return(ctx: ToolContext, condition: Literal["sealed", "opened", "damaged"]) -> ToolResult:
    """Record the item's condition and the restocking fee that goes with it."""
    fee = FEE_PCT["sealed" if condition == "sealed" else "damaged"]
    update = {"refund.condition": condition, "refund.fee_pct": fee, "completed_steps": _done(ctx, "assess")}
    return ToolResult({"eligible": True}, context_update=update)


def calculate_refund(ctx: ToolContext) -> ToolResult:
    """Work out the refund from the order's total and the recorded fee."""
    order, refund = ctx.context["order"], ctx.context["refund"]
    if not order:
        raise LookupError("No order has been looked up yet")
    amount = round(order["total"] * (100 - refund["fee_pct"]) / 100, 2)
    quote = {"amount": amount, "fee_pct": refund["fee_pct"], "currency": refund["currency"]}
    return ToolResult(quote, context_update={"refund.amount": amount})


@define_tool(side_effects=True)
async def issue_refund(ctx: ToolContext, order_id: str, amount: float) -> dict[str, Any]:
    """Pay a refund to the customer."""
    print(f"Refunded {amount:.2f} for {order_id}")
    await ctx.update_context({"refund.issued": True, "completed_steps": _done(ctx, "issue")})
    return {"issued": amount}


WHAT_TO_TRY = """I am a script, not a language model, and I only know returns. Try:

- *I want to return order A-1001.*
- *It is opened.* (or *sealed*, or *damaged*)
- *How much do I get back?*
- *Go ahead.*

Or choose a real model, which uses the same tools."""


def _wanted_calls(text: str, state: dict[str, Any]) -> list[ToolCall]:
    calls = []
    if order := re.search(r"\b[A-Z]-\d+\b", text.upper()):
        calls.append(ToolCall("lookup_order", {"order_id": order[0]}))
    if condition := re.search(r"sealed|unopened|open|damaged|broken", text):
        names = {"unopened": "sealed", "open": "opened", "broken": "damaged"}
        calls.append(ToolCall("assess_return", {"condition": names.get(condition[0], condition[0])}))
    agreed = re.search(r"go ahead|\bissue\b|^yes", text)
    if agreed or re.search(r"how much|get back|amount|\bfee\b", text):
        calls.append(ToolCall("calculate_refund"))
    if agreed:
        amount = state.get("refund", {}).get("amount", 0)
        calls.append(ToolCall("issue_refund", {"order_id": state.get("order", {}).get("id", ""), "amount": amount}))
    return calls


def _words_for(tool: str | None, result: Any) -> str:
    match tool, result:
        case "lookup_order", {"id": order_id, "item": item, "total": total}:
            return f"I found order **{order_id}**: {item}, {total} EUR. Is it sealed, opened or damaged?"
        case "assess_return", {"eligible": eligible}:
            return "Thank you. That item can be returned." if eligible else "I am sorry, that item cannot be returned."
        case "calculate_refund", {"amount": int() | float() as amount, "fee_pct": fee, "currency": currency}:
            return f"After the **{fee}% restocking fee** you get **{amount:.2f} {currency}** back. Shall I go ahead?"
        case "issue_refund", {"issued": int() | float() as amount}:
            return f"Done. **{amount:.2f} EUR** is on its way to you."
    return f"{tool} answered `{json.dumps(result)}`, which my script does not cover."


def script(request: Request) -> str | ToolCall:
    """Call the tools that the last message asks for, one at a time, then answer from the last result."""
    results = []
    for message in reversed(request.messages):
        if message.role == "user":
            break
        if message.result:
            results.append(message.result)
    if results and results[0].is_error:
        return f"That did not work: {results[0].text}\n\nTry *I want to return order A-1001.*"
    if calls := _wanted_calls(message.content.lower(), request.state)[len(results) :]:
        return calls[0]
    if not results:
        return WHAT_TO_TRY
    try:
        return _words_for(results[0].name, json.loads(results[0].text))
    except ValueError:
        return _words_for(results[0].name, results[0].text)


agent = create_agent(
    name="refund example",
    model=function_model(script, name="script (no real model)"),
    system_prompt=POLICY,
    tools=[lookup_order, assess_return, calculate_refund, issue_refund],
    context={"order": {}, "refund": {"condition": None, "fee_pct": 0, "currency": "EUR"}, "completed_steps": []},
)
