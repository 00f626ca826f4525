"""Workbench: a debugger for LLM agents, and the conversation library under it.

The public names are listed in `__init__.pyi`. Each is imported when first used, so this loads nothing heavy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
