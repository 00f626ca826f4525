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

_NO_KEY = "none"
_URL = re.compile(r"(?P<scheme>://)(?:[^/@\s]*@)?(?P<place>[^?\s]*)(?:\?[\w=&%.~+-]*)?")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """`name` is the model as the user wrote it. `unset` lists the provider's variables that litellm did not find."""

    name: str
    provider: str
    model: str
    default_url: str
    options: Mapping[str, Any]
    unset: Sequence[str]

    @property
    def chosen_url(self) -> str:
        """The server that the user named in place of the provider's own."""
        variables = [os.environ.get(f"{self.provider.upper()}_{suffix}") for suffix in ("BASE_URL", "API_BASE")]
        return str(next(filter(None, [self.options.get("api_base"), self.options.get("base_url"), *variables]), ""))

    @property
    def key_variable(self) -> str:
        """The variable that holds the key, or should; empty where the provider takes no single key."""
        stem = self.provider.replace("_", "").upper()
        present = [name for name in os.environ if name.replace("_", "").startswith(stem)]
        present.sort(key=lambda name: (not os.environ[name], len(name)))
        return next((name for name in [*self.unset, *present] if name.endswith(("_API_KEY", "_AUTH_TOKEN"))), "")

    @property
    def lacks_key(self) -> bool:
        # Azure has several other ways to sign in, and litellm would prefer a key to all of them.
        if self.options.get("api_key") or self.provider.startswith("azure") or not (variable := self.key_variable):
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
        if self.provider == "anthropic" and options.get("api_base"):
            options["api_base"] = self.chosen_url.rstrip("/").removesuffix("/v1")  # litellm adds /v1/messages.
        return options

    def mask(self, text: str) -> str:
        """Text without known keys, and without the passwords and queries of its URLs."""
        redactor = Redactor([*find_keys(self.options), *find_keys(os.environ)])
        return redactor.mask(_URL.sub(r"\g<scheme>\g<place>", text))
