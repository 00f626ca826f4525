"""Attaching a program that is written in any framework."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from workbench.agent.launch import Launch
from workbench.core.errors import InputError
from workbench.recorder.playback import ReplayOptions
from workbench.recorder.recorder import TOOLS_REALLY_RUN, Recorder, split_command
from workbench.ui import theme
from workbench.ui.dialogs.form import Form
from workbench.ui.navigator import Navigator
from workbench.ui.preferences import Preferences
from workbench.ui.widgets import label, line_edit

_PROBED = (
    "Runs a Python program as it is, and shows its model calls, tools and state. "
    "The message box answers its input(), and what it prints is in the Log."
)
_HTTP_ONLY = f"Records a program's OpenAI and Anthropic requests. {TOOLS_REALLY_RUN}"


@dataclass(frozen=True, slots=True)
class Attachment:
    """With no `command`, the user starts the program in a shell of their own. With `launch`, it gets the probe."""

    command: str
    folder: Path
    upstream: str | None
    replay: ReplayOptions | None
    pause_first: bool
    launch: Launch | None


async def ask_attachment(parent: QWidget, navigator: Navigator, preferences: Preferences) -> Attachment | None:
    last, branch = preferences.recall("attach") or {}, navigator.branch
    form = Form(parent, "Run or attach a program", "Run", _PROBED, 640)
    hint = "python my_agent.py, or empty for lines to paste into a shell"
    command = form.add("Command", line_edit("Command", hint, last.get("command", "")))
    folder = form.add("Folder", line_edit("Folder", text=last.get("folder") or str(Path.cwd())))
    upstream = form.add("Upstream", line_edit("Upstream", "The program's own base URL", last.get("upstream", "")))
    modes = ["Record"]
    if branch and branch.head and not navigator.launch.is_program:
        modes += ["Replay the open branch", f"Replay it up to step {navigator.cursor}, then go live"]
    mode = form.choice("Mode", modes)
    http_only = form.tick("HTTP only")
    pause_first = form.tick("Pause at the first request")
    goes_to = form.add("", label(wrap=True))
    command.setFont(theme.font(mono=True))

    def answer() -> Attachment:
        place = Path(folder.text().strip() or ".").expanduser().absolute()
        if not place.is_dir():
            raise InputError(f"There is no folder {place}")
        replay = None
        if branch and mode.currentIndex():
            live = mode.currentIndex() == 2
            replay = ReplayOptions(branch, navigator.cursor + 1 if live else None, live)
        chosen = upstream.text().strip() or None
        servers = (
            [] if replay and not replay.live else Recorder(navigator.debugger, chosen, place).upstreams(command.text())
        )
        goes_to.setText("\n".join(map(str, servers)) or "No request leaves this machine: the recording answers them.")
        words = split_command(command.text())
        http_only.setEnabled(bool(words) and not replay)
        probed = http_only.isEnabled() and not http_only.isChecked()
        form.about.setText(_PROBED if probed else _HTTP_ONLY)
        form.ok.setText("Run" if words else "Attach")
        launch = replace(Launch.of_program(words, place), options={"api_base": chosen} if chosen else {})
        return Attachment(
            command.text().strip(), place, chosen, replay, pause_first.isChecked(), launch if probed else None
        )

    return await form.ask(answer)
