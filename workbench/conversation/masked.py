"""Finding a mask in what running code is about to be given."""

from workbench.core.keys.masks import explain, masks_in, require_unmasked
from workbench.core.messages import ToolCall
from workbench.core.steps import message_of
from workbench.core.view import View


def mask_in_request(view: View) -> str:
    """Which step holds one, and what it stands for. Empty if there is none."""
    history = view.history
    found = (
        masks_in([list(history.messages), history.system_prompt, history.prompt.tools], view.masks)
        if view.masks
        else []
    )
    if not found:
        return ""
    holders = (step.number for step in view.steps() if found[0] in step.masks and message_of(step))
    number = next(holders, None)
    return f"{'The prompt' if number is None else f'Step {number}'} holds {explain(found[0])}"


def require_unmasked_state(view: View) -> None:
    require_unmasked("The state", view.state, view.masks)


def require_unmasked_call(view: View, call: ToolCall) -> None:
    require_unmasked_state(view)
    require_unmasked(f"The call to {call.name}", call.args, view.masks)
