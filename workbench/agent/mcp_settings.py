"""The `mcpServers` mapping: which servers to start or reach, and how."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from workbench.core.errors import InputError
from workbench.core.values import freeze, parse_json, thaw

Seconds = Annotated[float, msgspec.Meta(gt=0)]


class Settings(msgspec.Struct, frozen=True):
    """One server: a `command` to run, or a `url`. `startup_timeout` defaults to `timeout`.

    `read_only` and `side_effects` name tools, and overrule the server's hints. A tool in both has side effects.
    """

    type: Literal["stdio", "http", "streamable-http", "streamable_http", "streamableHttp"] | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}
    timeout: Seconds = 60
    startup_timeout: Seconds | None = None
    disabled: bool = False
    read_only: frozenset[str] = frozenset()
    side_effects: frozenset[str] = frozenset()


def read_servers(source: Mapping[str, Any] | str | Path) -> dict[str, dict[str, Any]]:
    """The enabled servers of an `mcpServers` mapping, bare or wrapped, or of a JSON file that holds one."""
    data = _load(Path(source)) if isinstance(source, str | Path) else source
    servers = data.get("mcpServers", data) if isinstance(data, Mapping) else data
    if not isinstance(servers, Mapping):
        raise InputError(f"mcpServers maps each server's name to its settings; this is a {type(servers).__name__}")
    plain = thaw(freeze(servers, ("mcpServers",)))
    return {name: settings for name, settings in plain.items() if not check_settings(name, settings).disabled}


def _load(path: Path) -> Any:
    try:
        return parse_json(path.expanduser().read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the MCP servers in {path}: {error}") from error


def check_settings(name: str, given: Any) -> Settings:
    wrong = f"The settings of the MCP server {name!r} are wrong"
    try:
        settings = msgspec.convert(given, Settings)
    except msgspec.ValidationError as error:
        raise InputError(f"{wrong}: {error}") from error
    if bool(settings.command) == bool(settings.url):
        raise InputError(f'{wrong}: give either "command" (stdio) or "url" (streamable HTTP)')
    if settings.url and not settings.url.lower().startswith(("http://", "https://")):
        raise InputError(f'{wrong}: "url" must start with http:// or https://')
    return settings
