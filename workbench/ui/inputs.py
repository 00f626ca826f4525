"""What the user has typed into a program."""

from workbench.core.steps import USER, Remark, Step


def typed_remark(step: Step) -> str | None:
    """What the user gave a program's `input()`, where no model was sent just that."""
    typed = step.data.get("input") if isinstance(step, Remark) and isinstance(step.data, dict) else None
    return typed if isinstance(typed, str) and step.by == USER else None
