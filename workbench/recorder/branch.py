"""The stored branch of a conversation. The program goes on whether or not it can be written."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from workbench.core.builder import Thread
from workbench.core.errors import WorkbenchError
from workbench.core.steps import StateChanged
from workbench.core.view import View, fold
from workbench.store import Session


class Branch:
    """Steps are built on `thread`, and wait there until `save` succeeds. `create` makes the branch in the store."""

    def __init__(
        self,
        create: Callable[[], Session],
        view: View,
        on_session: Callable[[Session], None],
        on_problem: Callable[[str], None],
    ) -> None:
        self.thread = Thread(view, "live")
        self.session: Session | None = None
        self._create, self._on_session, self._on_problem = create, on_session, on_problem
        self._announced: Session | None = None
        self._hold = ExitStack()
        self._holding = self._failed = False

    @property
    def view(self) -> View:
        return self.thread.view

    @property
    def _saved(self) -> int:
        return self.view.length - len(self.thread.steps)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except WorkbenchError as error:
            # A locked database takes long to fail, so it is not tried again until the next request.
            self._failed = self._holding
            self._on_problem(f"The conversation goes on, but could not be recorded: {error}")

    def stored(self) -> Session:
        """The branch with every step so far. Raises if they cannot be written."""
        session = self.session or self._move(self._create())
        session.append(self.thread.steps)
        self.thread.steps.clear()
        if self._announced is not session:
            self._announced = session
            self._on_session(session)
        return session

    def save(self) -> None:
        if not self._failed:
            with self._reporting():
                self.stored()

    def _move(self, session: Session) -> Session:
        self._hold.close()
        self.session = session
        if self._holding:
            self._hold.enter_context(session.writer.holding())
        return session

    def move_to(self, session: Session) -> None:
        """Go on in a fork that has other steps."""
        self._move(session)
        self.thread = Thread(fold(session.revealed_steps()), "live")
        self.stored()

    def fork(self, at: int, name: str, on_session: Callable[[Session], None]) -> "Branch":
        view = fold(self.view.steps()[: at + 1])
        return Branch(lambda: self.stored().fork(at, name), view, on_session, self._on_problem)

    def catch_up(self) -> None:
        """Take in state edits made elsewhere. If anything else was added, the program's next steps are a fork."""
        if self.session is None or self._failed:
            return
        with self._reporting():
            if self.session.length == self._saved:
                return
            added = list(self.session.revealed_steps(self._saved))
            if self.thread.steps or not all(isinstance(step, StateChanged) for step in added):
                self._move(self.session.fork(self._saved - 1, "the program went on"))
            else:
                self.thread.view = fold(added, self.view)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep other writers out, and sync to disk at the end."""
        self._holding = True
        try:
            if self.session:
                with self._reporting():
                    self._move(self.session)
            self.catch_up()
            yield
        finally:
            self.save()
            self._holding = self._failed = False
            with self._reporting():
                self._hold.close()
