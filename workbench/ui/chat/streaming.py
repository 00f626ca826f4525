"""The rows of the replies that are still being written."""

from workbench.core.messages import Message, Reasoning
from workbench.core.steps import MAIN, MessageAdded, ModelReplied
from workbench.debugger.activity import Activity, Stream
from workbench.store import Branch
from workbench.ui.chat.markup import Chunks
from workbench.ui.chat.nesting import nest
from workbench.ui.chat.rows import Row, reply_rows
from workbench.ui.navigator import Navigator
from workbench.ui.segments import note

_REASONING_PIECES = 300


class StreamingRows:
    """The oldest reply of a run comes from its stream. Any other comes from the drafts that the store keeps."""

    def __init__(self, navigator: Navigator) -> None:
        self._navigator = navigator
        self._streamed: tuple[object, int, Chunks] = (None, 0, Chunks())
        self._drafts: list[tuple[ModelReplied, list[str]]] = []
        self._drafts_version: object = None

    def make(self, opened: bool | None) -> list[Row]:
        """`opened` says whether reasoning is unfolded; with None, it is until the text begins."""
        navigator, branch = self._navigator, self._navigator.branch
        if branch is None or not navigator.at_head:
            return []
        if activity := navigator.activity:
            return self._running_here(branch, activity, opened)
        return self._saved(branch, bool(opened), set()) if navigator.held_elsewhere else []

    def _running_here(self, branch: Branch, activity: Activity, opened: bool | None) -> list[Row]:
        agent = activity.stream.agent
        if agent is None or agent >= self._navigator.length:
            return []
        paused = {pause.point.view.agent for pause in activity.gate.pauses}  # The pause card shows their replies.
        oldest = [] if agent in paused else self._live(branch, activity.stream, agent, opened)
        others = [] if agent == MAIN else self._saved(branch, bool(opened), paused | {agent})
        return [*oldest, *others]

    def _live(self, branch: Branch, stream: Stream, agent: int, opened: bool | None) -> list[Row]:
        _, taken, chunks = self._streamed if self._streamed[0] is stream.text else (None, 0, Chunks())
        chunks.add("".join(stream.text[taken:]))
        self._streamed = stream.text, len(stream.text), chunks
        thoughts = (Reasoning("".join(stream.reasoning[-_REASONING_PIECES:])),) if stream.reasoning else ()
        draft = MessageAdded(
            number=self._navigator.length, message=Message("assistant", thoughts), call=agent, agent=agent
        )
        return _draft_rows(branch, draft, chunks.pieces, not stream.text if opened is None else opened)

    def _saved(self, branch: Branch, opened: bool, left_out: set[int]) -> list[Row]:
        if (version := self._navigator.store.version) != self._drafts_version:
            self._drafts_version = version
            replies = [step for step in branch.writer.read_drafts() if isinstance(step, ModelReplied)]
            self._drafts = [(reply, Chunks(reply.message.content).pieces) for reply in replies]
        rows: list[Row] = []
        for reply, pieces in self._drafts:
            if reply.agent not in left_out:
                number = self._navigator.length
                draft = MessageAdded(number=number, message=reply.message, call=reply.call, agent=reply.agent)
                rows += _draft_rows(branch, draft, pieces, opened)
        return rows


def _draft_rows(branch: Branch, draft: MessageAdded, pieces: list[str], opened: bool) -> list[Row]:
    rows = reply_rows(draft, pieces, opened)
    rows[0].meta = [note("writing…" if any(pieces) else "thinking…", "amber")]
    rows[0].numbered = draft.agent == MAIN  # Which of several replies will end first is not known.
    nest(branch, rows, draft)
    return rows
