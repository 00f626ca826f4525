"""These addresses are only computed: no recorder here is started."""

import pytest

from workbench.core.errors import InputError
from workbench.recorder.upstreams import PROVIDERS, Settings

OPENAI, ANTHROPIC = PROVIDERS


def urls(folder, chosen=None, command=()):
    return [Settings.of(command, folder).upstream(provider, chosen).url for provider in PROVIDERS]


def test_the_option_beats_the_environment_which_beats_the_env_file(tmp_path, monkeypatch):
    assert urls(tmp_path) == ["https://api.openai.com/v1", "https://api.anthropic.com"]
    (tmp_path / ".env").write_text("OPENAI_BASE_URL=http://file.invalid/v1\nANTHROPIC_API_URL=http://a.invalid\n")
    assert urls(tmp_path) == ["http://file.invalid/v1", "http://a.invalid"]
    monkeypatch.setenv("OPENAI_API_BASE", "http://env.invalid/v1")
    assert urls(tmp_path)[0] == "http://env.invalid/v1"
    assert {"OPENAI_API_BASE", "ANTHROPIC_API_URL"} < set(Settings.of((), tmp_path).redirections("http://x.invalid"))
    for chosen in ("http://gate.invalid", "http://gate.invalid/v1/"):
        assert urls(tmp_path, chosen) == ["http://gate.invalid/v1", "http://gate.invalid"]


def test_the_env_file_beside_the_script_counts(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/.env").write_text("OPENAI_BASE_URL=http://me:pw@gate.invalid/v1?sig=abc\n")
    upstream = Settings.of(["python", "project/agent.py"], tmp_path).upstream(OPENAI, None)
    assert str(upstream).startswith("openai requests go to http://gate.invalid/v1 (OPENAI_BASE_URL in ")


@pytest.mark.parametrize("chosen", ["localhost:8000", "ftp://x.invalid", "http://", "http://x.invalid:port"])
def test_a_bad_address_is_refused(tmp_path, chosen):
    with pytest.raises(InputError, match="--upstream is not an address"):
        urls(tmp_path, chosen)
