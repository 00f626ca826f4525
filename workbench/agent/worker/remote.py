"""An agent in a worker process, behind the same protocol as one in this process."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from workbench.agent.launch import Launch
from workbench.agent.user_code import describe
from workbench.agent.worker.pipe import Fault, Packet
from workbench.agent.worker.process import WorkerDiedError, WorkerProcess
from workbench.conversation.agent import AgentInfo, Emit, LoadHook, Setup, Write
from workbench.core.changes import Change
from workbench.core.deltas import Delta
from workbench.core.errors import AgentError, AgentLoadError, StoreError, WorkbenchError
from workbench.core.keys.finding import find_keys
from workbench.core.keys.redactor import Redactor
from workbench.core.messages import ToolCall, tool_message
from workbench.core.steps import Failed, ModelReplied, ToolFinished
from workbench.core.values import Tree, vouch_for
from workbench.core.view import View

# The worker enforces a tool's timeout itself. This much later it is taken to be blocked, and is killed.
_OVERRUN = 2.0
_HEAVY_BYTES = 200_000


class WorkerAgent:
    """Await `start()` before use. A worker that has died or been killed starts again at the next call."""

    info: AgentInfo

    def __init__(self, launch: Launch, *, log: Callable[[str], object] = lambda _: None, debug_port: int = 0) -> None:
        self.launch = launch
        self._log, self._debug_port = log, debug_port
        self._process: WorkerProcess | None = None
        self._attempt: WorkerProcess | None = None
        self._timeouts: dict[str, float] = {}
        self._redactor = Redactor()
        self._starting = asyncio.Lock()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.alive else None

    @property
    def loaded(self) -> bool:
        return self._process is not None

    @property
    def outdated(self) -> bool:
        """Whether a file of the agent has been saved since the last attempt to load it."""
        return bool(self._attempt and not self._starting.locked() and self._attempt.changed_files())

    async def start(self) -> AgentInfo:
        await self._running()
        return self.info

    async def reload(self) -> AgentInfo:
        """Load the agent afresh. If that fails, the last good one stays."""
        async with self._starting:
            await self._load()
        return self.info

    async def _running(self) -> WorkerProcess:
        async with self._starting:
            return self._process if self._process and self._process.alive else await self._load()

    async def _load(self) -> WorkerProcess:
        old = self._process
        watched = self._attempt.files | self._attempt.changed_files() if self._attempt else {}
        watched |= {str(file): file.stat().st_mtime_ns for file in self.launch.files()}
        self._learn_keys()
        process = self._attempt = WorkerProcess(self.launch, self._write_log)
        try:
            info, timeouts = await process.ask(View(), "load", None, tuple[AgentInfo, dict[str, float]])
            if old:
                old.kill()
            if self._debug_port:  # Only now is the port free.
                await process.ask(View(), "debug", self._debug_port, None)
        except BaseException as error:
            process.kill()
            process.files = watched | process.files
            if isinstance(error, WorkbenchError):
                raise self._load_error(error) from None
            raise
        self._process, self._timeouts = process, {} if self._debug_port else timeouts
        self.info = replace(info, context=vouch_for(info.context), metadata=vouch_for(info.metadata))
        self._redactor.add(info.keys)
        return process

    def _learn_keys(self) -> None:
        """The agent may print a key while it loads, before it can say which keys it has."""
        self._redactor.add(find_keys([os.environ, self.launch.options]))
        self._redactor.add(self.launch.env_keys())

    def _load_error(self, error: WorkbenchError) -> AgentLoadError:
        text = str(error)
        if isinstance(error, WorkerDiedError):
            hint = f"; is Workbench installed in {self.launch.python}?" if self.launch.python else ""
            text += f" while loading {self.launch.label}{hint}"
        return AgentLoadError(self._redactor.mask(text), traceback=self._redactor.mask(error.traceback))

    def _write_log(self, line: str) -> None:
        self._log(self._redactor.mask(line))

    async def _ask(
        self, view: View, op: str, body: Any, kind: Any, on_event: Callable[[Packet], Awaitable[None]] | None = None
    ) -> Any:
        process = await self._revived()
        try:
            return await process.ask(view, op, body, kind, on_event)
        except WorkbenchError as error:
            self._redactor.mask_error(error)
            raise

    async def _revived(self) -> WorkerProcess:
        try:
            return await self._running()
        except AgentLoadError as error:
            raise AgentError(str(error), traceback=error.traceback) from error

    async def setup(self, view: View) -> Setup:
        setup: Setup = await self._ask(view, "setup", None, Setup)
        return setup

    async def call_model(self, view: View, emit: Emit) -> ModelReplied:
        def relay(packet: Packet) -> Awaitable[None]:
            return emit(packet.read(Delta if packet.op == "delta" else Failed))

        reply: ModelReplied = await self._ask(view, "model", None, ModelReplied, relay)
        return reply

    async def call_tool(self, view: View, call: ToolCall, write: Write) -> ToolFinished:
        async def carry_out(packet: Packet) -> None:
            nonlocal view
            serial, changes = packet.read(tuple[int, list[Change]])
            if len(packet.body) > _HEAVY_BYTES:  # Decoding it and storing it are a frame's work each.
                await asyncio.sleep(0.001)
            fault = None
            try:
                view = await write([(change.path, vouch_for(change.new)) for change in changes])
            except StoreError:
                raise
            except Exception as error:  # A handler refused the write, which fails the tool as it would in process.
                fault = Fault.of(error if isinstance(error, WorkbenchError) else AgentError(describe(error)))
            await process.tell(view, "written", serial, fault)

        began = time.perf_counter()
        try:
            process = await self._revived()
            limit = self._timeouts.get(call.name)
            async with asyncio.timeout(limit and limit + _OVERRUN):
                result: ToolFinished = await process.ask(view, "tool", call, ToolFinished, carry_out)
                return result
        except AgentError as error:
            text, traceback = f"{error} while {call.name} was running", error.traceback
        except TimeoutError:
            text, traceback = f"{call.name} timed out after {limit:g} s", ""
        message = tool_message(call.id, call.name, text, is_error=True)
        return ToolFinished(message=message, traceback=traceback, seconds=round(time.perf_counter() - began, 4))

    async def load_context(self, view: View, hook: LoadHook) -> Tree | None:
        loaded: Tree | None = await self._ask(view, "load_context", hook, Any)
        return loaded

    async def context_updated(self, view: View, changes: tuple[Change, ...]) -> None:
        await self._ask(view, "context_updated", changes, Any)

    async def parse(self, text: str) -> Any:
        return await self._ask(View(), "parse", text, Any)

    def close(self) -> None:
        for process in (self._process, self._attempt):
            if process:
                process.kill()
