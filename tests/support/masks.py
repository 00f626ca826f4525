import re


def named(text):
    """Text with the check digits of each reference left out, as in `[secret:API_KEY]`."""
    return re.sub(r"(\[secret:[\w-]+):[0-9a-f]+", r"\1", text)
