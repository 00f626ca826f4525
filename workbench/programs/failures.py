"""Model errors that a program caught and went on from. A run that is to take the same way must meet them again."""

from collections.abc import Sequence

from workbench.core.messages import Message
from workbench.core.steps import MODEL, CallEnded, Failed, Interrupted, ModelReplied, StateChanged, Step
from workbench.core.view import fold


def _was_caught(failure: Failed, steps: Sequence[Step]) -> bool:
    """Not if the run ended with it, or the user answered for the model."""
    later = (step for step in steps[failure.number + 1 :] if not isinstance(step, CallEnded | StateChanged))
    following = next(later, None)
    if isinstance(following, Failed):
        return following.by == MODEL and _was_caught(following, steps)
    is_answered = isinstance(following, ModelReplied) and following.origin == "edited"
    return following is not None and not (is_answered or isinstance(following, Interrupted))


def _key(messages: Sequence[Message]) -> tuple[int, str]:
    said = [message for message in messages if message.role in ("user", "assistant")]
    return len(said), said[-1].content if said else ""


class Failures:
    def __init__(self, steps: Sequence[Step]) -> None:
        failed = (step for step in steps if isinstance(step, Failed) and step.raw and _was_caught(step, steps))
        self._left = [(_key(fold(steps[: step.number]).of(step.agent).messages), step) for step in failed]

    def __bool__(self) -> bool:
        return bool(self._left)

    def take(self, request: Sequence[Message]) -> Failed | None:
        """The next error that this request met."""
        found = next((each for each in self._left if each[0] == _key(request)), None)
        if found:
            self._left.remove(found)
        return found and found[1]
