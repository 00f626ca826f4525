"""Finding a mask in what the model is about to be sent."""

from workbench.core.keys.masks import explain, masks_in
from workbench.core.steps import message_of
from workbench.core.view import View


def mask_in_request(view: View) -> str:
    """Which step holds one, and what it stands for. Empty if there is none."""
    if not (found := masks_in([list(view.messages), view.system_prompt, view.prompt.tools], view.masks)):
        return ""
    holders = (step.number for step in view.steps() if found[0] in step.masks and message_of(step))
    number = next(holders, None)
    return f"{'The prompt' if number is None else f'Step {number}'} holds {explain(found[0])}"
