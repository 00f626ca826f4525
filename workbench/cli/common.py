"""Options and arguments that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from workbench.core.errors import FormatError, InputError, StateError, StoreError
from workbench.core.limits import MAX_VALUE_BYTES

if TYPE_CHECKING:
    from workbench.agent.launch import Launch
    from workbench.store import Session, Store

F = TypeVar("F", bound=Callable[..., Any])
FILE = click.Path(path_type=Path)

allow_tool_option = click.option(
    "--allow-tool", "allowed_tools", multiple=True, metavar="NAME", help="Let this tool run where it would ask first."
)


def agent_options(command: F) -> F:
    """Adds `model`, `api_base`, `python` and `debugpy`."""
    for option in (
        click.option(
            "--debugpy", type=click.IntRange(1, 65535), metavar="PORT", help="Let an editor attach to the agent."
        ),
        click.option("--python", metavar="PATH", help="Run the agent in this interpreter, which has Workbench."),
        click.option("--api-base", metavar="URL", help="The model's server."),
        click.option("--model", metavar="NAME", help="A litellm model name, in place of the agent's."),
    ):
        command = option(command)
    return command


def choose_launch(
    agent: str | None, model: str | None, api_base: str | None, python: str | None, stored: str = ""
) -> "Launch":
    """What the options name, over what a session was last run with."""
    import shutil

    from msgspec.structs import replace

    from workbench.agent.launch import Launch

    launch = Launch.of(agent) if agent else Launch.decode(stored)
    if model:
        launch = launch.with_model(model)
    if api_base:
        launch = replace(launch, options={**launch.options, "api_base": api_base})
    if python:
        launch = replace(launch, python=str(Path(shutil.which(python) or python).absolute()))
    return replace(launch, folder=launch.folder or str(Path.cwd())) if launch.runnable else launch


def current_store() -> "Store":
    """The database that `--db` chose, open until the command ends."""
    from workbench.store import open_store

    context = click.get_current_context()
    try:
        return context.with_resource(open_store(context.obj))
    except StoreError as error:
        raise InputError(str(error)) from error


def open_ref(ref: str) -> "Session":
    return current_store().open_session(ref)


def read_bytes(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_VALUE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}") from error
    if len(data) > MAX_VALUE_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_VALUE_BYTES >> 20} MB")
    return data


def read_state(file: Path | None) -> dict[str, Any] | None:
    from workbench.core.values import parse_state

    if file is None:
        return None
    try:
        state = parse_state(read_bytes(file))
    except (FormatError, StateError) as error:
        raise InputError(f"{file}: {error}") from error
    if not isinstance(state, dict):
        raise InputError(f"{file} must hold a JSON object")
    return state
