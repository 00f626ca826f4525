"""The `mcpServers` mapping: which servers to start or reach, and how."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from workbench.agent.mcp.variables import expand_settings
from workbench.core.errors import InputError
from workbench.core.values import freeze, parse_json, thaw

Seconds = Annotated[float, msgspec.Meta(gt=0)]
Source = Mapping[str, Any] | str | Path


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


def read_servers(source: Source) -> dict[str, dict[str, Any]]:
    """The enabled servers, checked and with their variables filled in from this process's environment."""
    servers, workspace = enabled_servers(source), _workspace(source)
    for name, given in servers.items():
        try:
            servers[name] = expand_settings(given, workspace)
        except InputError as error:
            raise _wrong(name, error) from None
        check_settings(name, servers[name])
    return servers


def enabled_servers(source: Source) -> dict[str, dict[str, Any]]:
    """The servers of a mapping, bare or wrapped, or of a JSON file that holds one. Only their types are checked."""
    servers = _unwrapped(_load(Path(source)) if isinstance(source, str | Path) else source)
    if not isinstance(servers, Mapping):
        raise InputError(f"mcpServers maps each server's name to its settings; this is a {type(servers).__name__}")
    plain = thaw(freeze(servers, ("mcpServers",)))
    enabled = {name: given for name, given in plain.items() if not _is_disabled(given)}
    for name, given in enabled.items():
        _convert(name, given)
    return enabled


def _is_disabled(given: Any) -> bool:
    return isinstance(given, Mapping) and given.get("disabled") is True


def _unwrapped(data: Any) -> Any:
    if not isinstance(data, Mapping):
        return data
    if "mcpServers" in data:
        return data["mcpServers"]
    inner = data.get("servers")  # VS Code's key, unless it is a server of that name.
    is_wrapper = isinstance(inner, Mapping) and all(isinstance(each, Mapping) for each in inner.values())
    return inner if is_wrapper else data


def _workspace(source: Source) -> Path:
    if not isinstance(source, str | Path):
        return Path.cwd()
    folder = Path(source).expanduser().absolute().parent
    return folder.parent if folder.name in (".vscode", ".cursor") else folder


def _load(path: Path) -> Any:
    try:
        return parse_json(path.expanduser().read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the MCP servers in {path}: {error}") from error


def check_settings(name: str, given: Any) -> Settings:
    settings = _convert(name, given)
    if bool(settings.command) == bool(settings.url):
        raise _wrong(name, 'give either "command" (stdio) or "url" (streamable HTTP)')
    if settings.url and not settings.url.lower().startswith(("http://", "https://")):
        raise _wrong(name, '"url" must start with http:// or https://')
    return settings


def _convert(name: str, given: Any) -> Settings:
    try:
        return msgspec.convert(given, Settings)
    except msgspec.ValidationError as error:
        raise _wrong(name, error) from error


def _wrong(name: str, cause: object) -> InputError:
    return InputError(f"The settings of the MCP server {name!r} are wrong: {cause}")
