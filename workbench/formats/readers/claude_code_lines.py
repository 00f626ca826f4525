"""Sort the lines of a Claude Code log into sessions, their lanes, and each lane's tree of units.

A *lane* is the main conversation or one sub-agent's. A *unit* is a user's message, or a reply with the results of its
calls, and the notices that follow either. Lines alone would branch wherever calls ran in parallel; units branch only
where the user went back.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from workbench.formats.readers.common import objects


@dataclass
class Lane:
    sidechain: bool
    units: dict[int, list[Any]] = field(default_factory=dict)
    parents: dict[int, int | None] = field(default_factory=dict)


def session_id(line: Any) -> str:
    """The SDK's stream, which `claude -p` prints, spells it differently."""
    return str(line.get("sessionId") or line.get("session_id") or "")


def is_line(line: Any) -> bool:
    return line.get("type") in ("user", "assistant") and "message" in line and bool(session_id(line))


def split_sessions(lines: list[Any]) -> list[list[Any]]:
    """A file is one session unless logs were joined: a new session id starts another, but not on resuming."""
    sessions: dict[str, list[Any]] = {}
    current: list[Any] = []
    seen: set[str] = set()
    for line in objects(lines):
        if is_line(line):
            joined = sessions and str(line.get("parentUuid")) not in seen
            current = sessions.setdefault(session_id(line), [] if joined else current)
        if "uuid" in line:
            seen.add(str(line["uuid"]))
        current.append(line)
    return list({id(session): session for session in sessions.values()}.values())


def split_lanes(lines: list[Any]) -> list[Lane]:
    """The main lane first. In a sub-agent's own file, that is the sub-agent's."""
    lanes: dict[str, Lane] = {"": Lane(sidechain=False)}
    homes: dict[str, tuple[str, int]] = {}  # By the id of a line, a reply or a call: its lane and its unit.
    for line in _unique(lines):
        parent = homes.get(line.get("parentUuid") or line.get("logicalParentUuid") or "")
        name = _lane_name(line, parent)
        lane = lanes.setdefault(name, Lane(sidechain=True))
        unit = follows = parent[1] if parent and parent[0] == name else len(lane.units) - 1
        belongs, names = _ids(line)
        if (home := homes.get(belongs)) and home[0] == name:
            unit = home[1]
        elif _starts_unit(line) or not lane.units:
            lane.parents[len(lane.units)] = None if _starts_over(line) and len(lane.units) > 1 else follows
            unit = len(lane.units)
        lane.units.setdefault(unit, []).append(line)
        homes |= dict.fromkeys(filter(None, names), (name, unit))
        if line.get("uuid"):  # A late result joins its call, but what follows it stays in its place.
            homes[line["uuid"]] = name, max(unit, follows)
    return [lane for lane in lanes.values() if any(is_line(line) for unit in lane.units.values() for line in unit)]


def _starts_unit(line: Any) -> bool:
    return line.get("type") in ("user", "assistant") and not line.get("isMeta")


def _starts_over(line: Any) -> bool:
    """Whether the user went back to before the first message."""
    return line.get("type") == "user" and line.get("parentUuid", "") is None and not line.get("isCompactSummary")


def _unique(lines: list[Any]) -> Iterator[Any]:
    """Each line once, with the sub-agents' lines that some versions wrap in progress lines."""
    seen: set[str] = set()
    for outer in lines:
        found = [outer]
        data = outer.get("data") if outer.get("type") == "progress" else None
        if isinstance(data, dict) and data.get("type") == "agent_progress" and data.get("agentId"):
            found.append(
                data["message"] | {"isSidechain": True, "agentId": data["agentId"], "sessionId": session_id(outer)}
            )
        for line in found:
            if line.get("uuid") not in seen:
                seen.update(filter(None, [line.get("uuid")]))
                yield line


def _lane_name(line: Any, parent: tuple[str, int] | None) -> str:
    if not line.get("isSidechain"):
        return str(line.get("parent_tool_use_id") or "")
    return str(line.get("agentId") or (parent and parent[0]) or line["uuid"])


def _ids(line: Any) -> tuple[str, list[Any]]:
    """The id of the reply or call whose unit a line joins, and the ids of its own reply and calls."""
    message = line["message"] if is_line(line) else {}
    blocks = list(objects(message.get("content")))
    names = [message.get("id"), *(block.get("id") for block in blocks)]
    answers = (block["tool_use_id"] for block in blocks if block.get("type") == "tool_result")
    return message.get("id") or next(answers, ""), names
