"""A program's replay: the recording's calls, and a player for each run that the program makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import UNSET

from workbench.core.errors import InputError
from workbench.debugger.replay.cassette import Cassette, RecordedReply
from workbench.debugger.replay.differences import Difference, Rules
from workbench.debugger.replay.mismatches import Policy
from workbench.debugger.replay.plan import Plan
from workbench.debugger.replay.player import Player
from workbench.debugger.replay.playhead import Playhead
from workbench.debugger.replay.report import Report
from workbench.recorder.run import Run
from workbench.store import Branch


@dataclass(frozen=True, slots=True)
class ReplayOptions:
    """Replies before step `start` are served whatever is asked. With `live`, the others come from the upstream.

    `ignore` adds to the session's own rules.
    """

    branch: Branch
    start: int | None = None
    live: bool = False
    ignore: Sequence[str] = ()


class Playback:
    """`stopped` says why no further request is answered."""

    def __init__(self, options: ReplayOptions) -> None:
        branch = self._recording = options.branch
        Rules(options.ignore)  # A bad rule is refused before the program starts.
        self.report, self.stopped = Report("", branch.ref), ""
        self._plan = Plan(live_model=options.live, live_tools=True, ignore=options.ignore, of_program=True)
        self._given = range(branch.step(options.start).number if options.start else 0)
        self._policies: list[Policy] = []
        cassettes = [(each, Cassette.of(each.revealed_steps())) for each in branch.recorded_together()]
        self._cassette = cassettes[0][1]
        replies: dict[tuple[int, int], RecordedReply] = {}
        for each, cassette in cassettes:
            for reply in cassette.replies:  # A step that branches share is served once.
                replies.setdefault((each.owner(reply.step.number), reply.step.number), reply)
        if not replies:
            raise InputError(f"{branch.ref} has no replies to serve")
        self._candidates = [each for each in replies.values() if not options.live or each.step.number in self._given]

    @property
    def live(self) -> bool:
        return self._plan.live_model or any(policy.live_model for policy in self._policies)

    @property
    def difference(self) -> Difference | None:
        """The first that stopped the replay or was passed over by hand. A live model's are to be expected."""
        return None if self._plan.live_model else self.report.first_difference

    def play(self, run: Run) -> None:
        policy = run.policy = Policy(self._recording, self._plan, run.gate, self.report)
        policy.given, policy.live_model = self._given, self.live
        self._policies.append(policy)
        player = run.host.gate = Player(run.host, policy, self._cassette)
        player.candidates, player.on_serve = self._candidates, partial(_edit_again, run, policy)

    def finish(self) -> Difference | None:
        """The program has ended. If it did not make all of the branch's calls, that is a difference too."""
        unused = next((reply.step for reply in self._cassette.replies if not reply.used), None)
        if unused is None or self.live or self.stopped or self.difference or not self.report.served:
            return None
        said = unused.message.content or ", ".join(call.name for call in unused.message.tool_calls)
        self.report.note(Difference(unused.number, "content", said, UNSET, "reply"))
        return self.difference


def _edit_again(run: Run, policy: Policy, agent: int, head: Playhead, reply: RecordedReply) -> None:
    """The recording's edits are made again, since the upstream is to see them if the replay goes live."""
    conversation = next(each for each in run.conversations if each.agent == agent)
    if reply.prompt.source == "edit" != conversation.view.history.prompt.source:
        run.edit_prompt(conversation, reply.system)
    for old, new in list(head.pairs(reply)[0]):
        if not old.replaced or new.replaced or new.message is None:
            continue
        if old.message is None:
            run.edit_message(new.step, None)
        elif policy.comparer.messages(0, old.message, new.message):
            run.edit_message(new.step, old.message.content, old.message.tool_calls)
