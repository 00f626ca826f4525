import json
import subprocess
import sys
from pathlib import Path

import pytest

from workbench import create_agent
from workbench.agent.mcp.settings import enabled_servers, read_servers
from workbench.core.errors import InputError

SERVERS = {"files": {"command": "serve", "args": ["."]}, "web": {"type": "http", "url": "http://127.0.0.1:1/mcp"}}


def test_a_mapping_may_be_bare_wrapped_or_in_a_file(tmp_path):
    file = tmp_path / "mcp.json"
    file.write_text(json.dumps({"theme": "dark", "mcpServers": SERVERS}), encoding="utf-8-sig")
    for source in (SERVERS, {"mcpServers": SERVERS}, file, str(file)):
        assert read_servers(source) == SERVERS


def test_paths_become_text_and_disabled_servers_are_left_out():
    servers = {"on": {"command": Path("serve"), "args": (Path("a"),)}, "off": {"command": "x", "disabled": True}}
    assert read_servers(servers) == {"on": {"command": "serve", "args": ["a"]}}


def test_a_disabled_server_is_not_looked_at():
    off = {"type": "sse", "url": "${input:url}", "timeout": 0, "disabled": True}
    assert read_servers({**SERVERS, "off": off}) == SERVERS


def test_vs_code_s_key_is_told_from_a_server_of_that_name():
    assert read_servers({"inputs": [], "servers": SERVERS}) == SERVERS
    assert read_servers({"servers": SERVERS["files"]}) == {"servers": SERVERS["files"]}


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("${SHOP}/${env:SHOP}", "north/north"),
        ("${SHOP:-south}", "north"),
        ("${ABSENT:-a:-b} ${BLANK:-c} ${ABSENT:-}${BLANK}", "a:-b c "),
        ("${ABSENT:-${SHOP}} ${SHOP:-${ABSENT}}", "north north"),
        ("${QUOTING}", "${SHOP}"),
        ("$SHOP ${1} ${file%.txt}", "$SHOP ${1} ${file%.txt}"),
        ("${userHome}", str(Path.home())),
    ],
)
def test_variables_are_expanded(monkeypatch, text, expanded):
    for name, value in {"SHOP": "north", "BLANK": "", "QUOTING": "${SHOP}"}.items():
        monkeypatch.setenv(name, value)

    def servers(text):
        return {
            "local": {"command": text, "args": [text], "env": {"A": text}, "cwd": text},
            "web": {"url": f"http://127.0.0.1/{text}", "headers": {"A": text}},
        }

    assert read_servers(servers(text)) == servers(expanded)


def test_arguments_see_the_server_s_own_env(monkeypatch):
    monkeypatch.setenv("SHOP", "north")
    servers = read_servers({"a": {"command": "a", "args": ["${SHOP}"], "env": {"SHOP": "${SHOP}-east"}}})
    assert servers["a"]["args"] == ["north-east"]


@pytest.mark.parametrize("place", ["mcp.json", ".vscode/mcp.json", ".cursor/mcp.json"])
def test_the_workspace_folder_is_the_file_s_project(tmp_path, place):
    (file := tmp_path / place).parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"servers": {"a": {"command": "${workspaceFolder}"}}}))
    assert read_servers(file) == {"a": {"command": str(tmp_path)}}


def test_the_agent_knows_a_key_that_came_from_a_variable(monkeypatch):
    monkeypatch.setenv("SHOP", key := "shop-0123456789abcdefghij")
    monkeypatch.setenv("WHERE", "http://127.0.0.1:1/mcp")
    servers = {"web": {"url": "${WHERE}", "headers": {"Authorization": "Bearer ${SHOP}"}}}
    assert ("Authorization", key) in create_agent(name="a", model="openai/scripted", mcp_servers=servers).info.keys


def test_settings_can_be_read_where_their_variables_are_not_set():
    servers = {"web": {"url": "${ABSENT}"}}
    assert enabled_servers(servers) == servers


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"mcpServers": []}, "this is a list"),
        ({"shop": "serve"}, "'shop'.*Expected `object`"),
        ({"shop": {}}, "'shop'.*either"),
        ({"shop": {"command": "a", "url": "http://127.0.0.1"}}, "either"),
        ({"shop": {"command": "a", "args": "b"}}, "args"),
        ({"shop": {"command": "a", "timeout": 0}}, "timeout"),
        ({"shop": {"url": "127.0.0.1"}}, "http://"),
        ({"shop": {"url": "http://127.0.0.1", "type": "sse"}}, "'sse'"),
        ({"shop": {"command": "a", "env": {"A": "${ABSENT}"}}}, "'shop'.*ABSENT is not set"),
        ({"shop": {"url": "${env:ABSENT}"}}, "'shop'.*ABSENT is not set"),
        ({"shop": {"command": "a", "args": ["${input:api-key}"]}}, "'shop'.*input:api-key.*environment variable"),
        ("no-such-file.json", "no-such-file.json"),
        (__file__, "Not valid JSON at line 1"),
    ],
)
def test_bad_settings_name_their_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        read_servers(source)


def test_the_sdk_is_not_loaded_before_connecting():
    code = (
        "import sys; from workbench.agent.mcp.tools import *\n"
        "McpTools(read_servers({'a': {'command': 'a'}})); print('mcp' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
