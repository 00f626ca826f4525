"""OpenTelemetry traces. Each history that model calls build up is one conversation, so each agent has its own."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from workbench.core.assembler import Fit, key_of
from workbench.core.builder import RecordingBuilder
from workbench.core.errors import FormatError
from workbench.core.messages import Message, Opaque
from workbench.core.recording import Recording
from workbench.core.values import Tree
from workbench.formats.readers.common import matching, objects, without
from workbench.formats.readers.frameworks import elapsed
from workbench.formats.readers.otel_calls import read_model_call, read_tool_run
from workbench.formats.readers.otel_files import has_spans, read_spans
from workbench.formats.readers.otel_spans import Span
from workbench.formats.readers.traced import Chain, ModelCall, ToolRun
from workbench.formats.registry import MALFORMED, cause

_CONVERSATION = ("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")
_AGENT = ("gen_ai.agent.name", "agent.name")


def conversations(data: Any) -> list[Any] | None:
    """Which conversation a span belongs to shows only in its messages, so they are read here."""
    if (documents := matching(data, has_spans)) is None:
        return None
    try:
        spans = read_spans(list(objects(documents)))
    except MALFORMED as error:
        raise FormatError(f"Cannot read this trace: {cause(error)}") from error
    sorter = _Sorter()
    for span, event in _events(spans):
        try:
            sorter.add(span, event)
        except MALFORMED as error:
            sorter.unread.append(FormatError(f"The span {span.name!r}: {cause(error)}"))
    if not sorter.all and not sorter.unread:
        raise FormatError("This trace has no spans of model calls or tools")
    sorter.note_the_rest(spans)
    return [*sorter.all, *sorter.unread]


def read(item: Any) -> Recording:
    if isinstance(item, FormatError):
        raise item
    item.chain.flush()
    if item.others:
        item.chain.thread.remark("Other spans of this trace", item.others)
    recording: Recording = item.builder.finish(id=item.id, agent=item.agent)
    return recording


def _events(spans: list[Span]) -> list[tuple[Span, ModelCall | ToolRun | Exception]]:
    """Model calls and tool runs in order of time, each once however many nested spans describe it."""
    kinds = {span: span.classify() for span in spans}
    timed: list[tuple[float, Span, ModelCall | ToolRun | Exception]] = []
    groups: dict[Span, dict[Span, ModelCall]] = defaultdict(dict)
    agents: dict[Span, ModelCall] = {}
    for span, kind in kinds.items():
        try:
            if kind == "model":
                groups[_outermost(span, kinds)][span] = read_model_call(span)
            elif kind == "agent":
                agents[span] = read_model_call(span)
            elif kind == "tool" and _is_own_run(span, run := read_tool_run(span), kinds):
                timed.append((span.start, span, run))
        except MALFORMED as error:
            timed.append((span.start, span, error))
    calls = [pair for group in groups.values() for pair in _fullest(group)]
    told = {outer for span, call in calls if call.inputs for outer in span.lineage()}
    measured = {outer for span, _ in calls for outer in span.lineage()}
    timed += [(span.start, span, call) for span, call in calls]
    # An agent's own span speaks only where no model call inside it was recorded with its messages.
    for span, call in reversed(agents.items()):
        if call.inputs and span not in told:
            told.update(span.lineage())
            call.details = {} if span in measured else call.details
            timed.insert(0, (span.start, span, ModelCall(call.inputs, [], span.start)))
            timed.append((span.end, span, call))
    return [(span, event) for _, span, event in sorted(timed, key=lambda entry: entry[0])]


def _outermost(span: Span, kinds: dict[Span, str]) -> Span:
    """The widest span of the same model call. Some frameworks also run tools and other agents inside that."""
    for outer in span.lineage():
        if kinds[outer] in ("tool", "agent"):
            break
        span = outer if kinds[outer] == "model" else span
    return span


def _is_own_run(span: Span, run: ToolRun, kinds: dict[Span, str]) -> bool:
    outer = next((outer for outer in span.lineage() if outer is not span and kinds[outer]), None)
    repeats = outer and kinds[outer] == "tool" and read_tool_run(outer).call.name == run.call.name
    return not repeats and run.call.name != "(merged tools)"  # ADK's summary of parallel calls.


def _fullest(group: dict[Span, ModelCall]) -> Iterator[tuple[Span, ModelCall]]:
    """The innermost of the spans that tell most, with what the others know of the model and the usage."""
    scores = {span: bool(call.inputs) + bool(call.outputs) for span, call in group.items()}
    best = [span for span, score in scores.items() if score == max(scores.values())]
    around = {outer for span in best for outer in span.lineage() if outer is not span}
    chosen = [span for span in best if span not in around]
    for span in chosen:
        call = group[span]
        for other in group if len(chosen) == 1 else ():
            call.details = without(group[other].details) | without(call.details)
            call.tools = call.tools or group[other].tools
        if not call.outputs and not call.error:
            call.outputs = [Message("assistant", (Opaque("a reply that was not recorded", span.attributes),))]
        yield span, call


@dataclass(eq=False)
class _Conversation:
    id: str
    agent: str
    named: str
    builder: RecordingBuilder = field(default_factory=RecordingBuilder)
    others: list[Tree] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.chain = Chain(self.builder.main)


class _Sorter:
    """Gives each event to its conversation. Those that share a conversation id, or else a trace, are neighbours."""

    def __init__(self) -> None:
        self.all: list[_Conversation] = []
        self.unread: list[FormatError] = []
        self._neighbours: dict[str, list[_Conversation]] = defaultdict(list)
        self._by_reply: dict[Hashable, list[_Conversation]] = defaultdict(list)
        self._by_trace: dict[str, _Conversation] = {}
        self._used: set[Span] = set()

    def add(self, span: Span, event: ModelCall | ToolRun | Exception) -> None:
        if isinstance(event, Exception):
            raise event
        neighbours = self._neighbours[span.inherited(*_CONVERSATION) or span.trace]
        if isinstance(event, ModelCall):
            home, fit = self._home_of_call(span, event, neighbours)
            home.chain.add_call(event, fit)
            self._by_reply[home.chain.transcript.reply].append(home)
        else:
            home = self._add_run(span, event, neighbours)
        neighbours[:] = [home, *(other for other in neighbours if other is not home)]
        self._by_trace.setdefault(span.trace, home)
        self._used.add(span)

    def _home_of_call(self, span: Span, call: ModelCall, neighbours: list[_Conversation]) -> tuple[_Conversation, Fit]:
        named, request = span.inherited(*_CONVERSATION), call.request
        last = next((key_of(message) for message in reversed(request.history) if message.role == "assistant"), None)
        earlier = [home for home in self._by_reply[last] if home.named == named] if last else []
        fits = [(home, fit) for home in (*neighbours, *reversed(earlier)) if (fit := home.chain.fit(call))]
        related = [(home, fit) for home, fit in fits if fit.continues or home in neighbours]
        if related:
            return max(related, key=lambda pair: pair[1].continues)
        # Where the provider keeps the history, or none was recorded, a call shows only what is new.
        alike = (
            home for home in self._same_agent(span, neighbours) if request.prompt in ("", home.chain.transcript.prompt)
        )
        if not request.history or (named and not last):
            return next(alike, None) or self._open(span, neighbours), Fit()
        return self._open(span, neighbours), Fit()

    def _add_run(self, span: Span, run: ToolRun, neighbours: list[_Conversation]) -> _Conversation:
        for by_id in (True, False):
            for home in neighbours:
                if asked := home.chain.waits_for(run.call, by_id=by_id):
                    home.chain.add_run(run, asked)
                    return home
        home = next(self._same_agent(span, neighbours), None) or self._open(span, neighbours)
        home.chain.add_run(run, None)
        return home

    def _same_agent(self, span: Span, neighbours: list[_Conversation]) -> Iterator[_Conversation]:
        agent = span.inherited(*_AGENT)
        return (home for home in neighbours if agent in ("", home.agent))

    def _open(self, span: Span, neighbours: list[_Conversation]) -> _Conversation:
        named = span.inherited(*_CONVERSATION)
        suffix = f"/{len(neighbours) + 1}" if neighbours else ""
        self.all.append(_Conversation((named or span.trace) + suffix, span.inherited(*_AGENT), named))
        return self.all[-1]

    def note_the_rest(self, spans: list[Span]) -> None:
        for span in spans:
            if span not in self._used and self.all:
                about = {"name": span.name, "seconds": elapsed(span.start, span.end), "error": span.error}
                attributes = span.attributes if span.declared and span.classify() != "model" else None
                self._by_trace.get(span.trace, self.all[0]).others.append(without({**about, "attributes": attributes}))
