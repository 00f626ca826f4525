import base64
import json
from urllib.parse import quote

import pytest

from workbench.core.commands import program_name
from workbench.core.keys.finding import Key, find_keys
from workbench.core.keys.redactor import Redactor
from workbench.core.steps import Remark
from workbench.core.values import encode

KEY = "n0q7w2e9r4t1y6u3i8o5"


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"OPENAI_API_KEY": KEY}, "OPENAI_API_KEY"),
        ({"OPENAI_API_KEY_2": KEY}, "OPENAI_API_KEY_2"),
        ({"OPENAI_KEY": KEY}, "OPENAI_KEY"),
        ({"SECRET_KEY_BASE": KEY}, "SECRET_KEY_BASE"),
        ({"GITHUB_PAT": KEY}, "GITHUB_PAT"),
        ({"PGPASSWORD": KEY}, "PGPASSWORD"),
        ({"DB_PASS": KEY}, "DB_PASS"),
        ({"DATABASE_URL": f"postgres://me:{KEY}@db/shop"}, "DATABASE_URL"),
        ({"SENTRY_DSN": f"https://{KEY}@example.test/1"}, "SENTRY_DSN"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": f"team=a,api-key={KEY}"}, "OTEL_EXPORTER_OTLP_HEADERS"),
        ({"extra_headers": {"Authorization": f"Bearer {KEY}"}}, "Authorization"),
        ({"url": f"https://example.test/mcp?a=1&apiKey={KEY}"}, "url"),
        ({"env": {"githubToken": KEY}}, "githubToken"),
        ({"args": ["--api-key", KEY]}, "--api-key"),
        ({"args": [f"--token={KEY}", "an-ordinary-argument"]}, "--token"),
        ({"args": ["run", "-e", f"GITHUB_TOKEN={KEY}"]}, "GITHUB_TOKEN"),
        ({"args": [f"--env=GITHUB_TOKEN={KEY}"]}, "GITHUB_TOKEN"),
        ({"args": ["--header", f"Authorization: Bearer {KEY}"]}, "Authorization"),
    ],
)
def test_a_key_is_found_by_any_route(settings, name):
    found = list(find_keys(settings))
    assert Key(name, KEY) in found and not [key for key in found if "ordinary" in key.value]


@pytest.mark.parametrize(
    "password", ["Tr0ub4dor&3x", "hunter2", "xkqjwzmvbtrp", "correcthorse", "20481966", "correct horse battery staple"]
)
def test_a_short_or_wordy_password_is_a_key(password):
    assert list(find_keys({"DB_PASSWORD": password})) == [Key("DB_PASSWORD", password)]
    assert Key("DB_URL", password) in find_keys({"DB_URL": f"postgres://me:{quote(password, safe='')}@db"})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SMTP_AUTH_USER", "notifications@example.com"),
        ("FIREBASE_AUTH_DOMAIN", "shop-4f9a2c81d7e3.firebaseapp.com"),
        ("DYNAMO_PARTITION_KEY", "customer_account_identifier"),
        ("CACHE_KEY_PREFIX", "shop:sessions:production:"),
        ("JIRA_PROJECT_KEY", "CUSTOMER-SUPPORT-DESK"),
        ("S3_KEY", "exports/2026/orders.csv"),
        ("STRIPE_PUBLISHABLE_KEY", f"pk_test_{KEY}"),
        ("AUTH_MODE", "client_credentials_grant"),
        ("TOKEN_ENCODING", "cl100k_base_with_extras"),
        ("MAX_TOKENS", "10000000"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/shop/service-account.json"),
        ("OPENAI_API_KEY", "ollama"),
        ("OPENAI_API_KEY", "lm-studio"),
        ("OPENAI_API_KEY", "EMPTY"),
        ("OPENAI_API_KEY", "sk-no-key-required"),
        ("OPENAI_API_KEY", "your-openai-api-key-here"),
        ("DB_PASSWORD", "postgres"),
        ("DB_PASSWORD", "changeme"),
        ("DATABASE_URL", "postgres://postgres:postgres@db/shop?sort_key=customer_account_identifier"),
        ("PWD", f"/{KEY}"),
        ("SSH_AUTH_SOCK", f"/{KEY}"),
        ("KEY_FILE", KEY),
        ("PATH", KEY),
    ],
)
def test_settings_placeholders_and_plain_words_are_not_keys(name, value):
    assert list(find_keys({name: value})) == []


def test_each_spelling_of_a_key_is_masked_and_comes_back_as_it_was():
    key = f'{KEY}/+"é'
    redactor = Redactor(find_keys(f"https://me:{quote(key, safe='')}@example.test"))
    header = base64.b64encode(f"me:{key}".encode()).decode()
    step = Remark(text="", data=[key, quote(key), json.dumps(key), json.dumps(key, ensure_ascii=False), header])
    stored = redactor.conceal(step)
    assert KEY.encode() not in encode(stored) and header.encode() not in encode(stored)
    assert redactor.reveal(stored) == step and redactor.conceal(stored) == stored


def test_a_reference_is_only_put_back_as_the_value_that_it_stood_for():
    stored = Redactor([Key("CRM_TOKEN", KEY)]).conceal(Remark(text=KEY))
    assert Redactor([Key("RENAMED_TOKEN", KEY)]).reveal(stored).text == KEY
    assert Redactor([Key("CRM_TOKEN", KEY[::-1])]).reveal(stored) == stored


def test_text_that_only_looks_like_a_reference_draws_out_no_key():
    redactor = Redactor([Key("CRM_TOKEN", KEY)])
    step = Remark(text=f"A page says {redactor.mask(KEY)}")
    assert redactor.reveal(redactor.conceal(step)) == step


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/opt/shop/.venv/bin/python3.12 -u src/app.py --customer ann", "app.py"),
        ("uv run python -m shop.agent ann", "shop.agent"),
        ("python -c print('ann')", "python"),
        (r"node.exe C:\shop\agent.mjs ann", "agent.mjs"),
        ("claude -p ann.py", "claude"),
    ],
)
def test_a_program_is_named_without_its_arguments(command, name):
    assert program_name(command.split()) == name
