"""Telling model servers apart, and the variable that holds a server's own key."""

import re
from urllib.parse import urlsplit

# In place of a URL: the server that the provider's variable names, or else its public API.
DEFAULT_SERVER = "default"


def origin(url: str) -> str:
    """The scheme, host and port, in one spelling. Text that is not a URL stays as it is."""
    try:
        parts = urlsplit(url)
        port = "" if parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme)) else f":{parts.port}"
    except ValueError:
        return url
    return f"{parts.scheme}://{parts.hostname}{port}" if parts.hostname else url


def server_key_variable(url: str) -> str:
    """For https://llm.example.com:8443/v1, SERVER_LLM_EXAMPLE_COM_8443_API_KEY."""
    host = origin(url).rpartition("://")[2].upper()
    # Two underscores for a hyphen, so that llm-example.com does not get the key of llm.example.com.
    return f"SERVER_{re.sub('[^A-Z0-9]', '_', host.replace('-', '__'))}_API_KEY"


def is_on_this_machine(url: str) -> bool:
    return re.match(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", url) is not None
