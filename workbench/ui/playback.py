"""Playback: the cursor moving by itself. Nothing runs."""

from PySide6.QtCore import QObject, QTimer

from workbench.core.steps import MessageStep
from workbench.ui.bench import Bench

SPEEDS = (0.5, 1, 2, 4, 16)
_MESSAGE_MS, _OTHER_MS = 700, 250


class Playback(QObject):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._bench = bench
        self.speed: float = 1
        self.playing = False
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._tick)
        bench.opened.connect(self.stop)

    def toggle(self) -> None:
        if self.playing:
            self.stop()
            return
        self.playing = True
        if self._bench.at_head:
            self._bench.go_to(0)
        self._advance()

    def stop(self) -> None:
        self.playing = False
        self._timer.stop()

    def _tick(self) -> None:
        """Playback gives way to a step that the user has found or selected meanwhile."""
        if self._bench.has_selection:
            self.stop()
            self._bench.touch()
        else:
            self._advance()

    def _advance(self) -> None:
        bench = self._bench
        self.playing = bench.cursor + 1 < bench.head
        bench.go_to(bench.cursor + 1)
        if self.playing:
            self._timer.start(round((_MESSAGE_MS if isinstance(bench.step, MessageStep) else _OTHER_MS) / self.speed))
