"""Pieces of a reply that is still streaming."""

from typing import Literal

import msgspec


class Delta(msgspec.Struct, frozen=True, tag=True, gc=False):
    kind: Literal["text", "reasoning"]
    text: str
