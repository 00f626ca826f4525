"""Where a model call goes, and which key goes with it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.core.errors import ModelError
from workbench.core.keys.finding import find_keys
from workbench.core.keys.redactor import Redactor
from workbench.core.values import Tree

# The options that name a server, in litellm's order of preference.
SERVER_OPTIONS = ("base_url", "api_base", "azure_endpoint", "aws_bedrock_runtime_endpoint", "client")

_NO_KEY = "none"
# litellm tells the other providers' addresses, but not these.
_PUBLIC_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
    "openrouter": "https://openrouter.ai/api/v1",
}
_URL = re.compile(r"(?P<scheme>://)(?:[^/@\s]*@)?(?P<place>[^?\s]*)(?:\?[\w=&%.~+-]*)?")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """`name` is the model as the user wrote it. `unset` lists the provider's variables that litellm did not find.

    `server_key` is the variable for this server's own key, where the provider's key must not go to it.
    """

    name: str
    provider: str
    model: str
    default_url: str
    options: Mapping[str, Any]
    unset: Sequence[str]
    server_key: str = ""

    @property
    def chosen_url(self) -> str:
        """The server that the user named in place of the provider's own."""
        variables = [os.environ.get(f"{self.provider.upper()}_{suffix}") for suffix in ("BASE_URL", "API_BASE")]
        values = (self.options.get(name) for name in SERVER_OPTIONS)
        named = [value if isinstance(value, str) else getattr(value, "base_url", None) for value in values]
        return str(next(filter(None, [*named, *variables]), ""))

    @property
    def public_url(self) -> str:
        """The provider's own server; empty where that is not known."""
        return _PUBLIC_URLS.get(self.provider, "" if self.default_url == self.chosen_url else self.default_url)

    @property
    def url(self) -> str:
        return self.chosen_url or self.public_url

    @property
    def key_variable(self) -> str:
        """The variable that holds the key, or should; empty where the provider takes no single key."""
        if self.server_key:
            return self.server_key
        stem = self.provider.replace("_", "").upper()
        present = [name for name in os.environ if name.replace("_", "").startswith(stem)]
        present.sort(key=lambda name: (not os.environ[name], len(name)))
        return next((name for name in [*self.unset, *present] if name.endswith(("_API_KEY", "_AUTH_TOKEN"))), "")

    @property
    def lacks_key(self) -> bool:
        # Azure has several other ways to sign in, and litellm would prefer a key to all of them.
        signs_in = self.provider.startswith("azure") and not self.server_key
        if self.options.get("api_key") or signs_in or not (variable := self.key_variable):
            return False
        return not os.environ.get(variable)

    def arguments(self) -> Tree:
        """The options for litellm. Raises if the provider's own server would be called without a key."""
        options = dict(self.options)
        if self.chosen_url and "://" not in self.chosen_url:
            text = f"The address {self.mask(self.chosen_url)} is incomplete; start it with http:// or https://."
            raise ModelError(text, code="connection")
        if self.lacks_key:
            if not self.chosen_url:
                advice = f"set {self.key_variable} in the environment or the project's .env"
                raise ModelError(f"There is no API key for {self.name}; {advice}.", code="auth")
            options["api_key"] = _NO_KEY  # Local servers need none, but the client insists on one.
        elif self.server_key and not options.get("api_key"):
            options["api_key"] = os.environ[self.server_key]
        if self.server_key and (covers := _cover_environment_headers(options["api_key"])):
            options["extra_headers"] = covers | (options.get("extra_headers") or {})
        if self.provider == "anthropic" and options.get("api_base"):
            options["api_base"] = self.chosen_url.rstrip("/").removesuffix("/v1")  # litellm adds /v1/messages.
        return options

    def mask(self, text: str) -> str:
        """Text without known keys, and without the passwords and queries of its URLs."""
        redactor = Redactor([*find_keys(self.options), *find_keys(os.environ)])
        return redactor.mask(_URL.sub(r"\g<scheme>\g<place>", text))


def _cover_environment_headers(key: str) -> dict[str, str]:
    """OpenAI's client sends the headers in OPENAI_CUSTOM_HEADERS to any server, unless a call has its own values."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return {name: f"Bearer {key}" if name.lower() == "authorization" else "" for name in names}
