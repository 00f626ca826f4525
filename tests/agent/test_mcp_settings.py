import json
import subprocess
import sys
from pathlib import Path

import pytest

from workbench.agent.mcp_tools import read_servers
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
        ("no-such-file.json", "no-such-file.json"),
        (__file__, "Not valid JSON at line 1"),
    ],
)
def test_bad_settings_name_their_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        read_servers(source)


def test_the_sdk_is_not_loaded_before_connecting():
    code = (
        "import sys; from workbench.agent.mcp_tools import *\n"
        "McpTools(read_servers({'a': {'command': 'a'}})); print('mcp' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
