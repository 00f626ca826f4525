"""Lets an editor attach to the worker through debugpy, and step into a tool."""

import os
import socket
import sys

import tenacity

from workbench.core.errors import AgentLoadError


def listen_for_editor(port: int) -> None:
    if getattr(sys, "frozen", False):
        raise AgentLoadError("debugpy needs a Python interpreter, which the bundle is not; name one with --python")
    # Otherwise it warns of missed breakpoints in frozen modules, which are Python's own and never the agent's.
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")
    import debugpy

    address = "127.0.0.1", port
    try:
        # The adapter of the worker before this one takes a moment to let go of the port.
        for attempt in tenacity.Retrying(
            stop=tenacity.stop_after_delay(5), wait=tenacity.wait_fixed(0.05), reraise=True
        ):
            with attempt:
                socket.create_server(address).close()
        debugpy.listen(address)
    except (OSError, OverflowError, RuntimeError) as error:
        raise AgentLoadError(f"debugpy cannot listen on port {port}: {error}") from error


def editor_attached() -> bool:
    return bool((debugpy := sys.modules.get("debugpy")) and debugpy.is_client_connected())
