"""The wrapper that gives requests a system prompt."""

from dataclasses import replace

from workbench.conversation.frames import Duplex, Frame, FrameType, Requests, Sink, confirms_cancel


def create_system_prompt_wrapper(inner: Duplex, *, system_prompt: str = "", preserve_system: bool = True) -> Duplex:
    """Send the prompt inward after each START, or with `preserve_system=False` after the first one only."""
    due = bool(system_prompt)
    requests = Requests()

    async def write(frame: Frame) -> None:
        nonlocal due
        if requests.completes(frame) and due and frame.type != FrameType.END:
            due, frame = preserve_system, replace(frame, system=frame.system or system_prompt)
        await inner.sink.write(frame)
        if due and frame.type == FrameType.START:
            due = preserve_system
            await inner.sink.write(Frame(FrameType.TEXT, {"text": system_prompt, "role": "system"}))

    return Duplex(Sink(write), inner.source, confirms_cancel(inner))
