"""Dialogs. None blocks: each is opened and awaited."""
