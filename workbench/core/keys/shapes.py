"""What the well-known keys and tokens look like."""

import re
from typing import NamedTuple


class Pattern(NamedTuple):
    """A kind of credential. Where `regex` has a group called `secret`, only that is masked."""

    kind: str
    regex: re.Pattern[str]


_WORD = r"(?:[A-Z]?[a-z]++|\d{1,4}+)"
# Words joined by dashes are a title in a URL, or a file's name.
_NO_SLUG = rf"(?!{_WORD}(?:[-_]{_WORD})+(?![\w-]))"


def _token(kind: str, prefix: str, rest: str) -> Pattern:
    """A token that starts a word, or follows an escape such as `\\n` or `%3D`.

    The prefix comes before the look-behind because the regex engine scans fast only for a leading literal.
    """
    starts = rf"(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix})|(?<=%[0-9A-F]{{2}}{prefix}))"
    return Pattern(kind, re.compile(prefix + starts + _NO_SLUG + rest, re.ASCII))


_KEY_BODY = r"(?>(?:[A-Za-z0-9+/=\r\n]++|\\+[nr/]|(?<=\n)[ \t]+|(?<=Proc)-Type: 4,ENCRYPTED|(?<=DEK)-Info: [\w,-]+)+)"
_PRIVATE = r"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
AWS_SECRET = Pattern("AWS secret key", re.compile(r"\A[A-Za-z0-9+/]{40}\Z"))
AWS_SECRET_NAME = r"(?i:secret_?access_?key)"

KNOWN: tuple[Pattern, ...] = (
    Pattern(
        "private key",
        re.compile(rf"-----BEGIN {_PRIVATE}(?:(?>(?:[^-]++|-(?!----))*)-----END {_PRIVATE}|{_KEY_BODY})"),
    ),
    _token("Anthropic key", "sk-ant-", r"[\w-]{16,}"),
    _token("OpenAI key", "sk-", r"(?:(?:proj|svcacct|admin|or|lf)-[\w-]{16,}|[\w-]{0,40}?[A-Za-z0-9]{20}[\w-]*)"),
    _token("AWS access key", "A[KS]IA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    Pattern(AWS_SECRET.kind, re.compile(rf"{AWS_SECRET_NAME}[\\\"' ]*[:=][\\\"' ]*(?P<secret>[A-Za-z0-9+/]{{40}})")),
    _token("GitHub token", "gh[pousr]_", r"[A-Za-z0-9]{30,}"),
    _token("GitHub token", "github_pat_", r"\w{22,}"),
    _token("GitLab token", "glpat-", r"[\w-]{20,}"),
    _token("Slack token", "xox[abeprs]-", r"[A-Za-z0-9-]{10,}"),
    _token("Slack token", "xapp-", r"\d-[A-Za-z0-9-]{10,}"),
    Pattern("Slack webhook", re.compile(r"hooks\.slack\.com/(?:services|workflows)/(?P<secret>[A-Za-z0-9/]{20,})")),
    _token("Google key", "AIza", r"[\w-]{30,}"),
    _token("Google token", r"ya29\.", r"[\w.-]{20,}[\w-]"),
    _token("Google token", "GOCSPX-", r"[\w-]{20,}"),
    _token("Stripe key", "[sr]k_(?:live|test)_", r"[A-Za-z0-9]{16,}"),
    _token("Hugging Face token", "hf_", r"[A-Za-z0-9]{30,}"),
    _token("Groq key", "gsk_", r"[A-Za-z0-9]{40,}"),
    _token("xAI key", "xai-", r"[A-Za-z0-9]{40,}"),
    _token("npm token", "npm_", r"[A-Za-z0-9]{36,}"),
    _token("PyPI token", "pypi-AgE", r"[\w-]{40,}"),
    _token("JWT", "eyJ", r"(?<![_-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"),
    Pattern(
        "bearer token",
        re.compile(r"(?:Bearer|bearer|BEARER) +(?![a-z-]+(?![\w.~+/-]))(?P<secret>[\w.~+/-]{15,}[\w=]=*)", re.ASCII),
    ),
    Pattern(
        "basic credentials",
        re.compile(r"Basic +(?![A-Z]?[a-z]+\b)(?P<secret>(?=[a-zA-Z+/]*[0-9=])[A-Za-z0-9+/]{14,}=*)"),
    ),
    Pattern("URL password", re.compile(r"://[^/:@\s\"'\\]*+:(?P<secret>[^/\s\"'\\?#]+)@(?=[\w\[])")),
)
