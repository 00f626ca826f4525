"""OTLP's JSON encoding: spans with their attributes, events and parents."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from workbench.core.values import Tree
from workbench.formats.readers.common import as_text, timestamp

_OPERATIONS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "LLM"), "model"),
    **dict.fromkeys(("execute_tool", "TOOL", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "AGENT", "agent"), "agent"),
}
_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind")
_MODEL_KEYS = ("gen_ai.request.model", "gen_ai.prompt", "gen_ai.input.messages", "llm.input_messages")


@dataclass(eq=False)
class Span:
    """`events` holds the name and fields of each span event, and of each log record that names the span."""

    trace: str
    name: str
    start: float
    end: float
    attributes: Tree
    events: list[tuple[str, Tree]]
    error: str
    parent: "Span | None" = None

    def get(self, *keys: str) -> Any:
        return next((self.attributes[key] for key in keys if self.attributes.get(key) is not None), None)

    def lineage(self) -> Iterator["Span"]:
        """This span, then each one around it."""
        span: Span | None = self
        while span:
            yield span
            span = span.parent

    def inherited(self, *keys: str) -> str:
        return next((as_text(value) for span in self.lineage() if (value := span.get(*keys))), "")

    @property
    def declared(self) -> str:
        return as_text(self.get(*_KIND_KEYS))

    def classify(self) -> str:
        """One of "model", "tool" and "agent", or nothing."""
        if self.declared:
            return _OPERATIONS.get(self.declared, "")
        if self.get("gen_ai.tool.name"):
            return "tool"
        embeds = self.get("llm.request.type") == "embedding"
        return "model" if not embeds and any(key.startswith(_MODEL_KEYS) for key in self.attributes) else ""


def _value(value: Any) -> Any:
    match value:
        case {"arrayValue": dict(array)}:
            return [_value(item) for item in array.get("values") or ()]
        case {"kvlistValue": dict(pairs)}:
            return _attributes(pairs.get("values"))
        case dict():
            return next(iter(value.values()), None)
    return value


def _attributes(pairs: Any) -> Tree:
    return {pair["key"]: _value(pair.get("value")) for pair in pairs or ()}


def _id(text: Any) -> str:
    """An id in hex. Some exporters write base64, which for 8 or 16 bytes always ends in padding."""
    if str(text).endswith("="):
        with suppress(ValueError):
            return base64.b64decode(text).hex()
    return as_text(text).lower()


def _inside(documents: list[Tree], *levels: tuple[str, ...]) -> Iterator[Tree]:
    for document in documents:
        found: list[Tree] = next(filter(None, map(document.get, levels[0])), [])
        yield from _inside(found, *levels[1:]) if levels[1:] else found


def _span(record: Tree) -> Span:
    attributes = _attributes(record.get("attributes"))
    events = [(event.get("name", ""), _attributes(event.get("attributes"))) for event in record.get("events") or ()]
    status, error = record.get("status") or {}, ""
    if status.get("code") in (2, "STATUS_CODE_ERROR") or attributes.get("error.type"):
        thrown = next((fields.get("exception.message") for name, fields in events if name == "exception"), None)
        error = as_text(status.get("message") or thrown or attributes.get("error.type") or "The span failed")
    start, end = timestamp(record.get("startTimeUnixNano")), timestamp(record.get("endTimeUnixNano"))
    return Span(_id(record.get("traceId")), record.get("name", ""), start, end or start, attributes, events, error)


def read_spans(documents: list[Tree]) -> list[Span]:
    """Each span once, in order of starting."""
    levels = ("resourceSpans", "batches"), ("scopeSpans", "instrumentationLibrarySpans"), ("spans",)
    found = {_place(record, "spanId"): record for record in _inside(documents, *levels)}
    spans = {place: _span(record) for place, record in found.items()}
    for place, span in spans.items():
        parent = spans.get(_place(found[place], "parentSpanId"))
        if parent and span not in parent.lineage():
            span.parent = parent
    for record in _inside(documents, ("resourceLogs",), ("scopeLogs",), ("logRecords",)):
        if owner := spans.get(_place(record, "spanId")):
            fields, body = _attributes(record.get("attributes")), _value(record.get("body"))
            name = record.get("eventName") or fields.get("event.name", "")
            owner.events.append((name, fields | (body if isinstance(body, dict) else {})))
    return sorted(spans.values(), key=lambda span: span.start)


def _place(record: Tree, key: str) -> tuple[str, str]:
    return _id(record.get("traceId")), _id(record.get(key))
