"""A conversation's messages twice over: as the program has them, and as the model is to see them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count
from operator import ne

from workbench.core.messages import Message, text_message
from workbench.core.repair import repair
from workbench.core.values import Tree, encode
from workbench.core.view import Prompt
from workbench.core.wire import WIRES
from workbench.recorder.incoming import LINKS, Incoming

PROGRAM = "program"


@dataclass(frozen=True, slots=True)
class Entry:
    """`sent` is the program's copy and `seen` the model's, None if it was removed. `step` is where it is stored.

    `served` marks a reply that the program got from here, and `local` one that the upstream did not give so.
    """

    key: Hashable
    sent: Message
    seen: Message | None
    step: int
    served: bool = False
    local: bool = False

    @property
    def edited(self) -> bool:
        return self.seen is not self.sent


@dataclass(slots=True)
class History:
    """`system` is the program's latest system prompt, and `base` names a history from before the recording.

    Sealed reasoning in the first `stale` entries predates an edit. `carried` are edits of messages that the program
    has moved, `answers` the results that are to replace those of its calls. Forks share their `family`.
    """

    entries: list[Entry] = field(default_factory=list)
    system: list[Message] = field(default_factory=list)
    base: Tree = field(default_factory=dict)
    stale: int = 0
    carried: dict[Hashable, Message | None] = field(default_factory=dict)
    answers: dict[str, Message] = field(default_factory=dict)
    family: object = field(default_factory=object)

    def shared(self, keys: Sequence[Hashable]) -> int:
        """How many messages a request and this history start with alike."""
        unlike = map(ne, (entry.key for entry in self.entries), keys)
        return next(compress(count(), unlike), min(len(self.entries), len(keys)))

    def cut(self, length: int) -> "History":
        carried = {entry.key: entry.seen for entry in self.entries[length:] if entry.edited}
        return replace(self, entries=self.entries[:length], carried=carried, answers=dict(self.answers))

    def replace(self, index: int, seen: Message | None) -> None:
        self.entries[index] = replace(self.entries[index], seen=seen)
        if index < len(self.entries) - 1:
            self.stale = len(self.entries)

    def outgoing(self, request: Incoming, prompt: Prompt) -> tuple[bytes, tuple[str, ...]]:
        """The body for the upstream and how it was mended: the program's own bytes, unless something was edited."""
        system, options = request.system, request.options
        changed = any(entry.edited or (request.follows and entry.local) for entry in self.entries)
        if prompt.source == "edit":
            first = system[0] if system else text_message("system", "")
            system = [first.with_text(prompt.system)] if prompt.system else []
        elif not changed:
            return request.body, ()
        base = self.base
        if request.follows:
            # What the upstream keeps is not what the model should see, so it is all sent. A response stays as it
            # was, but a conversation has since taken in the unedited messages.
            base = {name: value for name, value in base.items() if name != "conversation"}
            options = {name: value for name, value in options.items() if name not in LINKS} | base
        pairs = zip(self.entries, request.history, strict=True)
        messages = [*system, *filter(None, (entry.seen if entry.edited else sent for entry, sent in pairs))]
        repairs: tuple[str, ...] = ()
        if not base:  # Otherwise a result may answer a call that only the upstream knows.
            messages, repairs = repair(messages, len(system) + self.stale if self.stale else 0)
        return encode(WIRES[request.wire].write_request(messages, request.tools, request.model, options)), repairs
