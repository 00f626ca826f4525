"""What the loopback model server sends and accepts in each of the three APIs."""

import json
import re
from itertools import groupby, zip_longest

CREATED = 1_700_000_000


class HistoryError(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise HistoryError(problem)


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


class OpenAI:
    def error(self, reply):
        kind = "server_error" if reply.status >= 500 or reply.fault else "invalid_request_error"
        return {"error": {"message": reply.error, "type": kind, "param": None, "code": reply.error_code}}

    def usage(self, tokens, sent, received):
        return tokens and {
            sent: tokens.input,
            received: tokens.output,
            "total_tokens": tokens.input + tokens.output,
            f"{sent}_details": {"cached_tokens": tokens.cached, "cache_write_tokens": 0},
            f"{received}_details": {"reasoning_tokens": tokens.reasoning},
        }


class Chat(OpenAI):
    def check(self, body):
        require(body["messages"], "messages is empty")
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message must answer a preceding tool call")
                waiting.remove(message["tool_call_id"])
            else:
                require(not waiting, f"tool calls {waiting} have no tool message")
                waiting = [call["id"] for call in message.get("tool_calls") or ()]
                require(len(set(waiting)) == len(waiting), "tool call ids must be unique")
        require(not waiting, f"tool calls {waiting} have no tool message")

    def envelope(self, kind, body, number):
        return {"id": f"chatcmpl-{number}", "object": kind, "created": CREATED, "model": body.get("model", "")}

    def reason(self, reply):
        return "length" if reply.finish == "length" else "tool_calls" if reply.calls else "stop"

    def call(self, call, arguments):
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}} | call.extra

    def whole(self, reply, body, number):
        message = {"role": "assistant", "content": None, "refusal": None, **reply.extra}
        message["refusal" if reply.finish == "refusal" else "content"] = "".join(reply.chunks) or None
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [self.call(call, call.arguments) for call in reply.calls]
        return self.envelope("chat.completion", body, number) | {
            "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": self.reason(reply)}],
            "usage": self.usage(reply.usage, "prompt_tokens", "completion_tokens"),
        }

    def events(self, reply, body, number):
        deltas = [{"role": "assistant", "content": "", **reply.extra}]
        deltas += [{"reasoning_content": half} for half in halves(reply.reasoning)]
        deltas += [{"refusal" if reply.finish == "refusal" else "content": chunk} for chunk in reply.chunks]
        deltas += [{"tool_calls": [{"index": i, **self.call(call, "")}]} for i, call in enumerate(reply.calls)]
        for row in zip_longest(*(call.fragments for call in reply.calls)):
            deltas += [{"tool_calls": [{"index": i, "function": {"arguments": p}}]} for i, p in enumerate(row) if p]
        chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": self.reason(reply)}]})
        if reply.usage and (body.get("stream_options") or {}).get("include_usage"):
            chunks.append({"choices": [], "usage": self.usage(reply.usage, "prompt_tokens", "completion_tokens")})
        envelope = self.envelope("chat.completion.chunk", body, number)
        return [*((None, envelope | chunk) for chunk in chunks), (None, "[DONE]")]

    def is_text(self, data):
        choices = [] if isinstance(data, str) else data["choices"]
        return any(choice["delta"].get("content") or choice["delta"].get("refusal") for choice in choices)

    def error_event(self, reply):
        return None, self.error(reply)


class Responses(OpenAI):
    def check(self, body):
        items = [] if isinstance(body["input"], str) else body["input"]
        continues = body.get("previous_response_id") or body.get("conversation")
        waiting = []
        for item, following in zip_longest(items, items[1:]):
            kind = item.get("type", "")
            if kind in ("function_call", "custom_tool_call"):
                waiting.append(item["call_id"])
            elif kind in ("function_call_output", "custom_tool_call_output"):
                require(continues or item["call_id"] in waiting, f"No tool call found for {item['call_id']}")
                waiting = [call_id for call_id in waiting if call_id != item["call_id"]]
            elif kind == "reasoning":
                leads = following and following.get("role", "assistant") == "assistant"
                require(leads, "a reasoning item was provided without its required following item")
        require(not waiting, f"No tool output found for {waiting}")

    def items(self, reply, number):
        if reply.reasoning or reply.signature:
            summary = [{"type": "summary_text", "text": reply.reasoning}] if reply.reasoning else []
            sealed = {"encrypted_content": reply.signature} if reply.signature else {}
            yield {"type": "reasoning", "id": f"rs_{number}", "summary": summary, **sealed}
        if text := "".join(reply.chunks):
            part = {"type": "output_text", "text": text, "annotations": []}
            part = {"type": "refusal", "refusal": text} if reply.finish == "refusal" else part
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
            yield item | {"content": [part]} | reply.extra
        for call in reply.calls:
            item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id, "status": "completed"}
            yield item | {"name": call.name, "arguments": call.arguments} | call.extra

    def whole(self, reply, body, number):
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": CREATED,
            "model": body.get("model", ""),
            "status": "incomplete" if reply.finish == "length" else "completed",
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if reply.finish == "length" else None,
            "instructions": body.get("instructions"),
            "previous_response_id": body.get("previous_response_id"),
            "output": list(self.items(reply, number)),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": body.get("tools", []),
            "usage": self.usage(reply.usage, "input_tokens", "output_tokens"),
        }

    def item_events(self, item, reply):
        if item["type"] == "function_call":
            yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
            call = next(call for call in reply.calls if call.id == item["call_id"])
            yield from (("function_call_arguments.delta", {"delta": piece}) for piece in call.fragments)
            yield "function_call_arguments.done", {"arguments": call.arguments}
        elif item["type"] == "reasoning":
            yield "output_item.added", {"item": {"type": "reasoning", "id": item["id"], "summary": []}}
            for part in item["summary"]:
                names = "reasoning_summary_part", "reasoning_summary_text", "text"
                yield from self.part_events(*names, part, halves(reply.reasoning), {"summary_index": 0})
        else:
            yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
            (part,) = item["content"]
            names = "content_part", part["type"], "refusal" if "refusal" in part else "text"
            yield from self.part_events(*names, part, reply.chunks, {"content_index": 0, "logprobs": []})
        yield "output_item.done", {"item": item}

    def part_events(self, outer, inner, key, part, chunks, place):
        yield f"{outer}.added", place | {"part": part | {key: ""}}
        yield from ((f"{inner}.delta", place | {"delta": chunk}) for chunk in chunks)
        yield f"{inner}.done", place | {key: part[key]}
        yield f"{outer}.done", place | {"part": part}

    def events(self, reply, body, number):
        whole = self.whole(reply, body, number)
        events = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
        for index, item in enumerate(whole["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            events += [(name, place | data) for name, data in self.item_events(item, reply)]
        events.append((whole["status"], {"response": whole}))
        return [
            (f"response.{name}", {"type": f"response.{name}", "sequence_number": place, **data})
            for place, (name, data) in enumerate(events)
        ]

    def is_text(self, data):
        return data["type"] in ("response.output_text.delta", "response.refusal.delta")

    def error_event(self, reply):
        return "error", {"type": "error", "code": "server_error", "message": reply.error, "sequence_number": 99}


class Anthropic:
    def check(self, body):
        require(body["messages"], "messages is empty")
        waiting, seen = [], set()
        for _, run in groupby(body["messages"], lambda message: message["role"]):
            blocks = [block for message in run for block in self.blocks_of(message)]
            answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            require(sorted(answered) == sorted(waiting), f"tool_use ids {waiting} were followed by results {answered}")
            require(all(b["type"] == "tool_result" for b in blocks[: len(answered)]), "tool results must come first")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for call_id in waiting:
                require(re.fullmatch(r"[\w-]+", call_id, re.ASCII) and call_id not in seen, f"bad id {call_id!r}")
                seen.add(call_id)
            require(all(b["text"].strip() for b in blocks if b["type"] == "text"), "text blocks must not be blank")
            require(all(b.get("signature") for b in blocks if b["type"] == "thinking"), "thinking needs a signature")
        require(not waiting, f"tool_use ids {waiting} have no tool_result")

    def blocks_of(self, message):
        content = message["content"]
        require(content, "a message must have content")
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def error(self, reply):
        kinds = {401: "authentication", 403: "permission", 404: "not_found", 429: "rate_limit", 500: "api"}
        kind = "overloaded" if reply.status == 529 or reply.fault else kinds.get(reply.status, "invalid_request")
        return {"type": "error", "error": {"type": f"{kind}_error", "message": reply.error}}

    def blocks(self, reply):
        """Each block whole, as it starts, and as its deltas."""
        if reply.reasoning or reply.signature:
            block = {"type": "thinking", "thinking": reply.reasoning, "signature": reply.signature or "signed"}
            deltas = [{"type": "thinking_delta", "thinking": half} for half in halves(reply.reasoning)]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
            yield block, block | {"thinking": "", "signature": ""}, deltas
        if reply.redacted:
            block = {"type": "redacted_thinking", "data": reply.redacted}
            yield block, block, []
        if reply.chunks:
            block = {"type": "text", "text": "".join(reply.chunks), **reply.extra}
            yield block, block | {"text": ""}, [{"type": "text_delta", "text": chunk} for chunk in reply.chunks]
        for call in reply.calls:
            start = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}, **call.extra}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *call.fragments]]
            yield start | {"input": call.args}, start, deltas

    def whole(self, reply, body, number):
        usage = {"input_tokens": 0, "output_tokens": 0}
        if tokens := reply.usage:
            usage = {"input_tokens": tokens.input - tokens.cached, "output_tokens": tokens.output}
            usage |= {"cache_read_input_tokens": tokens.cached, "cache_creation_input_tokens": 0}
            usage |= {"output_tokens_details": {"thinking_tokens": tokens.reasoning}}
        reasons = {"length": "max_tokens", "refusal": "refusal", "done": "tool_use" if reply.calls else "end_turn"}
        return {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": body.get("model", ""),
            "content": [self.parsed(block) for block, _, _ in self.blocks(reply)],
            "stop_reason": reasons[reply.finish],
            "stop_sequence": None,
            "usage": usage,
        }

    def parsed(self, block):
        try:
            return block | {"input": json.loads(block["input"])} if isinstance(block.get("input"), str) else block
        except ValueError:
            return block

    def events(self, reply, body, number):
        whole = self.whole(reply, body, number)
        usage = whole["usage"] | {"output_tokens": min(1, whole["usage"]["output_tokens"])}
        events = [("message_start", {"message": whole | {"content": [], "stop_reason": None, "usage": usage}})]
        events.append(("ping", {}))
        for index, (_, start, deltas) in enumerate(self.blocks(reply)):
            events.append(("content_block_start", {"index": index, "content_block": start}))
            events += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
            events.append(("content_block_stop", {"index": index}))
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        events += [("message_delta", {"delta": stop, "usage": whole["usage"]}), ("message_stop", {})]
        return [(name, {"type": name, **data}) for name, data in events]

    def is_text(self, data):
        return data.get("delta", {}).get("type") == "text_delta"

    def error_event(self, reply):
        return "error", self.error(reply)


SHAPES = {"/v1/chat/completions": Chat(), "/v1/responses": Responses(), "/v1/messages": Anthropic()}
