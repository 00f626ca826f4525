"""The `workbench` command. Each command imports what it needs only when it runs."""

from workbench.cli.app import main

__all__ = ["main"]
