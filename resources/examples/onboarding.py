"""Onboarding over several turns, with the profile kept outside Workbench, in a JSON file.

The model is a script, not an LLM; choosing a real one runs the same tools and hooks. Each turn loads the profile, so
the agent can be made anew for every message, and a new session goes on where the last one stopped.
"""

import json
import os
from pathlib import Path
from typing import Any

import platformdirs

from workbench import AgentHooks, LocalAgent, Request, ToolCall, ToolContext, ToolResult, create_agent, function_model

State = dict[str, Any]

KEPT = ("profile", "completed_steps")  # `scratch` belongs to one conversation, and is never saved.
EMPTY: State = {"version": 0, "profile": {}, "completed_steps": []}
QUESTIONS = {"business_name": "What is your business called?", "industry": "Which industry is it in?"}


class StaleProfileError(Exception):
    pass


def kept(state: State) -> State:
    return {key: state.get(key) for key in KEPT}


class ProfileFile:
    """Stands for your own database. Each save raises the version."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def load(self) -> State:
        return json.loads(self.path.read_bytes()) if self.path.exists() else dict(EMPTY)

    def changed_since(self, state: State) -> bool:
        """A newer version is someone else's, unless it holds what this conversation holds."""
        stored = self.load()
        return bool(stored["version"] > state.get("version", 0) and kept(stored) != kept(state))

    def save(self, fields: State) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps({"version": self.load()["version"] + 1, **fields}), "utf-8")
        draft.replace(self.path)


def profile_hooks(store: ProfileFile) -> AgentHooks:
    def before_respond(current: State) -> State:
        return store.load() | {"scratch": current.get("scratch", {}) | {"reloaded": store.changed_since(current)}}

    def on_context_update(new: State, previous: State) -> None:
        if kept(new) == kept(previous):
            return
        if store.changed_since(previous):
            raise StaleProfileError("The profile was changed elsewhere; the next message loads it")
        store.save(kept(new))

    return AgentHooks(before_respond=before_respond, on_context_update=on_context_update)


def completing(state: State, step: str, answer: str) -> State:
    steps = list(dict.fromkeys([*state.get("completed_steps", []), step]))
    return {f"profile.{step}": answer, "completed_steps": steps, "scratch.last_answer": answer}


def save_business_name(ctx: ToolContext, answer: str) -> ToolResult:
    """Save the name of the customer's business."""
    return ToolResult("saved", context_update=completing(ctx.context, "business_name", answer))


async def save_industry(ctx: ToolContext, answer: str) -> str:
    """Save the industry that the business is in."""
    await ctx.update_context(completing(ctx.context, "industry", answer))
    return "saved"


def start_over() -> ToolResult:
    """Forget the profile."""
    return ToolResult("forgotten", context_update=kept(EMPTY))


def next_step(state: State) -> str | None:
    return next((step for step in QUESTIONS if step not in state.get("completed_steps", [])), None)


def instructions(state: State) -> str:
    step = next_step(state)
    task = f'Ask "{QUESTIONS[step]}" and save the answer.' if step else "The profile is complete; say so."
    return f"You help a new customer set up an account. {task}"


def script(request: Request) -> str | ToolCall:
    """Takes a message as the answer to the question before it, and then asks the next one."""
    last, step = request.messages[-1], next_step(request.state)
    question = QUESTIONS.get(step or "")
    if last.result and last.result.is_error:
        return f"I could not save that. {last.content}"
    if last.role == "user":
        if "start over" in last.content.lower():
            return ToolCall(name="start_over")
        asked = next((message.content for message in reversed(request.messages) if message.role == "assistant"), "")
        if question and asked.endswith(question):
            return ToolCall(name=f"save_{step}", args={"answer": last.content.strip()})
    reloaded = last.role == "user" and request.state.get("scratch", {}).get("reloaded")
    profile = ", ".join(map(str, request.state.get("profile", {}).values()))
    ending = question or f'You are all set: {profile}. I am a script; say "start over" to begin again.'
    return f"I loaded your saved profile. {ending}" if reloaded else ending


def create_onboarding_agent(path: Path) -> LocalAgent:
    return create_agent(
        name="onboarding",
        model=function_model(script, name="onboarding script"),
        system_prompt=instructions,
        tools=[save_business_name, save_industry, start_over],
        context=EMPTY | {"scratch": {}},
        hooks=profile_hooks(ProfileFile(path)),
    )


agent = create_onboarding_agent(platformdirs.user_data_path("workbench", False) / "onboarding-example.json")
