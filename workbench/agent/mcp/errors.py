"""A fault of an MCP server, told one way to the user and another to the model."""

from workbench.core.errors import AgentError
from workbench.core.keys.redactor import Redactor


class ServerError(AgentError):
    """The message is for the user, and is masked. `summary` is all that a model may see.

    The details can quote a URL, a header or the server's output, and masking only finds the keys that it knows.
    """

    def __init__(self, summary: str, details: str, redactor: Redactor) -> None:
        super().__init__(redactor.mask(summary + details))
        self.summary = summary
