"""Writes a scripted reply as a stream of the Messages, the Responses or the Gemini API."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Callable
from typing import Any

from .script import CALLS, Directive

Json = dict[str, Any]
Emit = Callable[[str, Json], None]
#: The model of each agent but Claude Code that speaks the Messages API.
PLAIN_MODEL = "demo-model"
_SHELL_TOOLS = ("bash", "shell", "run_shell_command")


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _offered_call(verb: str, arg: str, tools: dict[str, Json]) -> tuple[str, Json]:
    """The call that a directive stands for, given the schema of each tool on offer."""
    if verb == "sh":
        name = next((each for each in _SHELL_TOOLS if each in tools), "bash")
        described = "description" in tools.get(name, {}).get("properties", {})
        return name, {"command": arg} | ({"description": "Run a command"} if described else {})
    name, _, args = arg.partition(" ")
    if verb == "mcp":
        server, _, tool = name.partition(".")
        names = (f"{server}-{tool}", f"{server}_{tool}", f"mcp_{server}_{tool}")
        offered = [each for each in (*names, f"mcp__{server}__{tool}") if each in tools]
        if not offered and "execute" in tools:  # OpenCode 2 calls them from a script.
            return "execute", {"code": f"return await tools.{name}({args or '{}'})"}
        name = offered[0] if offered else name
    return name, json.loads(args or "{}")


class Messages:
    """Writes one reply in the Anthropic Messages format."""

    def __init__(self, emit: Emit, body: Json, tokens: int) -> None:
        self.emit, self.index, self.body = emit, 0, body
        message: Json = {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": body.get("model"),
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": tokens, "output_tokens": 1},
        }
        emit("message_start", {"message": message})

    def _block(self, block: Json, *deltas: Json, hold: float = 0) -> None:
        self.emit("content_block_start", {"index": self.index, "content_block": block})
        for delta in deltas:
            self.emit("content_block_delta", {"index": self.index, "delta": delta})
        time.sleep(hold)
        self.emit("content_block_stop", {"index": self.index})
        self.index += 1

    def text(self, text: str, final: bool, hold: float = 0) -> None:
        self._block({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, hold=hold)

    def think(self, text: str) -> None:
        self._block(
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": text},
            {"type": "signature_delta", "signature": "c2NyaXB0ZWQ="},
        )

    def call(self, directive: Directive) -> None:
        name, args = self._tool(directive.verb, directive.arg)
        self._block(
            {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(args)},
        )

    def _tool(self, verb: str, arg: str) -> tuple[str, Json]:
        if self.body.get("model") == PLAIN_MODEL:
            tools = {each["name"]: each.get("input_schema", {}) for each in self.body["tools"]}
            return _offered_call(verb, arg, tools)
        if verb in ("sh", "escalate"):
            return "Bash", {"command": arg, "description": "Run a command"}
        if verb == "bg":
            return "Bash", {"command": arg, "description": "Run a job", "run_in_background": True}
        if verb == "agent":
            return "Agent", {"description": "Side task", "prompt": arg}
        if verb == "ask":
            return "AskUserQuestion", {"questions": [_question(arg) | {"multiSelect": False}]}
        name, _, args = arg.partition(" ")
        if verb == "mcp":
            name = "mcp__" + name.replace(".", "__", 1)
        return name, json.loads(args or "{}")

    def close(self, verb: str) -> None:
        reasons = {"refuse": "refusal", "limit": "max_tokens"}
        reason = "tool_use" if verb in CALLS else reasons.get(verb, "end_turn")
        delta = {"stop_reason": reason, "stop_sequence": None}
        self.emit("message_delta", {"delta": delta, "usage": {"output_tokens": 20}})
        self.emit("message_stop", {})


class Responses:
    """Writes one reply in the OpenAI Responses format."""

    def __init__(self, emit: Emit, body: Json, tokens: int) -> None:
        self.emit, self.id, self.tokens = emit, new_id("resp"), tokens
        self.offered = {tool.get("name") for tool in body.get("tools") or []}
        emit("response.created", {"response": {"id": self.id}})

    def text(self, text: str, final: bool, hold: float = 0) -> None:
        item = {
            "type": "message",
            "id": new_id("msg"),
            "role": "assistant",
            "phase": "final_answer" if final else "commentary",
        }
        self.emit("response.output_item.added", {"item": item | {"content": []}})
        self.emit("response.output_text.delta", {"item_id": item["id"], "delta": text})
        time.sleep(hold)
        self._done(item | {"content": [{"type": "output_text", "text": text}]})

    def think(self, text: str) -> None:
        summary = [{"type": "summary_text", "text": text}]
        self._done({"type": "reasoning", "id": new_id("rs"), "summary": summary})

    def search(self, query: str) -> None:
        item = {"type": "web_search_call", "id": new_id("ws"), "status": "completed"}
        self._done(item | {"action": {"type": "search", "query": query}})

    def call(self, directive: Directive) -> None:
        if directive.verb == "js":
            ids = {"id": new_id("ctc"), "call_id": new_id("call")}
            self._done({"type": "custom_tool_call", "name": "exec", "input": directive.arg} | ids)
            return
        name, args = self._as_offered(*self._tool(directive.verb, directive.arg))
        namespace, _, name = name.rpartition(".")
        item = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call")}
        item |= {"name": name, "arguments": json.dumps(args)}
        self._done(item | ({"namespace": namespace} if namespace else {}))

    def _as_offered(self, name: str, args: Json) -> tuple[str, Json]:
        """Use an older version's name for a tool when the request offers only that."""
        if name == "exec_command" and name not in self.offered:
            if "shell_command" in self.offered:
                return "shell_command", {"command": args["cmd"], "timeout_ms": 30000}
            if "shell" in self.offered:
                return "shell", {"command": ["bash", "-lc", args["cmd"]], "timeout_ms": 30000}
        flat = name.replace(".", "__")
        offered = (n for n in (flat, flat.removeprefix("mcp__")) if n in self.offered)
        return next(offered, name), args

    @staticmethod
    def _tool(verb: str, arg: str) -> tuple[str, Json]:
        if verb in ("sh", "bg"):
            return "exec_command", {"cmd": arg, "yield_time_ms": 30000 if verb == "sh" else 250}
        if verb == "escalate":
            why = {"sandbox_permissions": "require_escalated", "justification": "May I run this?"}
            return "exec_command", {"cmd": arg} | why
        if verb == "agent":
            return "multi_agent_v1.spawn_agent", {"message": arg}
        if verb == "ask":
            return "message_user.request_user_input", {
                "questions": [_question(arg) | {"id": "choice"}]
            }
        name, _, args = arg.partition(" ")
        return ("mcp__" if verb == "mcp" else "") + name, json.loads(args or "{}")

    def _done(self, item: Json) -> None:
        self.emit("response.output_item.done", {"item": item})

    def close(self, verb: str) -> None:
        response: Json = {"id": self.id}
        if verb == "refuse":
            error = {"code": "cyber_policy", "message": "Scripted refusal."}
            self.emit("response.failed", {"response": response | {"error": error}})
        elif verb == "limit":
            response["incomplete_details"] = {"reason": "max_output_tokens"}
            self.emit("response.incomplete", {"response": response})
        else:
            usage = {
                "input_tokens": self.tokens,
                "output_tokens": 20,
                "total_tokens": self.tokens + 20,
            }
            self.emit("response.completed", {"response": response | {"usage": usage}})


class Candidates:
    """Writes one reply in the Gemini format, whose events have no names."""

    def __init__(self, emit: Emit, body: Json, tokens: int) -> None:
        self.emit, self.tokens = emit, tokens
        declared = [f for t in body.get("tools") or [] for f in t.get("functionDeclarations", [])]
        self.tools = {each["name"]: each.get("parametersJsonSchema", {}) for each in declared}

    def _part(self, part: Json, **more: str) -> None:
        usage = {"promptTokenCount": self.tokens, "candidatesTokenCount": 20}
        candidate = {"content": {"role": "model", "parts": [part]}, **more}
        self.emit("", {"candidates": [candidate], "usageMetadata": usage})

    def text(self, text: str, final: bool, hold: float = 0) -> None:
        self._part({"text": text})
        time.sleep(hold)

    def think(self, text: str) -> None:
        self._part({"text": text, "thought": True})

    def call(self, directive: Directive) -> None:
        name, args = _offered_call(directive.verb, directive.arg, self.tools)
        self._part({"functionCall": {"name": name, "args": args}})

    def close(self, verb: str) -> None:
        reason = {"refuse": "SAFETY", "limit": "MAX_TOKENS"}.get(verb, "STOP")
        self._part({"text": ""}, finishReason=reason)


def _question(text: str) -> Json:
    options = [{"label": word, "description": f"Answer {word}."} for word in ("Yes", "No")]
    return {"question": text, "header": "Choice", "options": options}
