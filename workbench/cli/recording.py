"""`workbench record`: record or replay a program that is written in any framework."""

import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from workbench.cli.common import current_store
from workbench.cli.output import json_option, progress, say_json
from workbench.core.errors import InputError

if TYPE_CHECKING:
    from workbench.recorder.recorder import Recorder


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--upstream", metavar="URL", help="Where requests go. Default: the program's own base URL.")
@click.option("--replay", "ref", metavar="REF", help="Answer from this recording, and stop at the first difference.")
@click.option(
    "--from", "start", type=click.IntRange(min=0), metavar="STEP", help="Serve the replies before this uncompared."
)
@click.option("--live", type=click.Choice(["model"]), help="Ask the upstream for the replies from there on.")
@click.option("--ignore", multiple=True, metavar="PATTERN", help="Pass over differences at this path or pattern.")
@json_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def record(
    upstream: str | None,
    ref: str | None,
    start: int | None,
    live: str | None,
    ignore: tuple[str, ...],
    as_json: bool,
    command: tuple[str, ...],
) -> int:
    """Run COMMAND with its OpenAI and Anthropic requests passing through Workbench, and record them.

    The program's own tools really run, in a replay too. Its exit code is passed on.
    """
    import asyncio

    from workbench.debugger.debugger import Debugger
    from workbench.recorder.playback import ReplayOptions
    from workbench.recorder.recorder import TOOLS_REALLY_RUN, Recorder

    if not ref and (start is not None or live or ignore):
        raise InputError("--from, --live and --ignore need --replay REF")
    store = current_store()
    replay = ReplayOptions(store.open_session(ref), start, bool(live), ignore) if ref else None
    recorder = Recorder(
        Debugger(store),
        upstream,
        replay=replay,
        on_session=lambda branch: progress(f"Recording {branch.ref}"),
        on_problem=progress,
    )
    if replay:
        progress(f"Replaying {ref}. {TOOLS_REALLY_RUN}")
    for each in recorder.upstreams(command):
        progress(str(each))
    code = asyncio.run(_run(recorder, command, as_json))
    counts = recorder.counts
    failed = bool(replay) and bool(
        recorder.difference or recorder.problem or not (counts.requests if live else counts.replayed)
    )
    if replay and not recorder.difference:
        progress(f"The recording answered {counts.replayed} of {counts.requests} model requests.")
    if as_json:
        verdict = {"same": not failed, "first_difference": recorder.difference and recorder.difference.as_json()}
        say_json(_summary(recorder, code) | (verdict if replay else {}))
    return 1 if failed else code


async def _run(recorder: "Recorder", command: tuple[str, ...], as_json: bool) -> int:
    import asyncio

    from workbench.conversation.tasks import Tasks

    await recorder.start()
    loop, caught = asyncio.get_running_loop(), []
    program = Tasks().spawn(recorder.launch(command, keep_stdout=as_json), "run the program")

    def end(number: int, _: object) -> None:
        # A terminal sends Ctrl+C to the program too, and what that means is the program's to say.
        if number != signal.SIGINT or not (sys.stdin and sys.stdin.isatty()):
            caught.append(number)
            loop.call_soon_threadsafe(program.cancel)

    before = {number: signal.signal(number, end) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        await asyncio.wait([program])
        return 128 + caught[0] if program.cancelled() else program.result()
    finally:
        await recorder.aclose()
        for number, handler in before.items():
            signal.signal(number, handler)


def _summary(recorder: "Recorder", code: int) -> dict[str, Any]:
    refs, counts = [branch.ref for branch in recorder.sessions], recorder.counts
    figures = {"requests": counts.requests, "replayed": counts.replayed, "other_requests": counts.other}
    return {"ref": refs[0] if refs else None, "refs": refs, "exit_code": code, **figures}


COMMANDS = [record]
