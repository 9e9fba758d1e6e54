"""A client of ``ccwatch serve-mcp`` that speaks the wire itself, in either protocol era."""

import json
from itertools import count

from harness.box import CCWATCH, PATIENCE

HANDSHAKE_ERA, STATELESS_ERA = "2025-11-25", "2026-07-28"
_CLIENT = {"name": "tests", "version": "1"}


class McpClient:
    def __init__(self, box, era=HANDSHAKE_ERA, env=None, command=(CCWATCH, "serve-mcp"), **options):
        self.server = box.start_program(command, env=env, **options)
        self.notifications = []
        self._ids = count(1)
        self._replies = {}
        self._meta = {}
        if era == STATELESS_ERA:
            self._meta = {
                "io.modelcontextprotocol/protocolVersion": era,
                "io.modelcontextprotocol/clientInfo": _CLIENT,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        else:
            self.hello = self.shake_hands(era)

    def shake_hands(self, era):
        self._meta = {}
        hello = {"protocolVersion": era, "capabilities": {}, "clientInfo": _CLIENT}
        result = self.reply(self.request("initialize", **hello))["result"]
        self.notify("notifications/initialized")
        return result

    def write(self, data):
        self.server.process.stdin.write(data)
        self.server.process.stdin.flush()

    def notify(self, method, **params):
        self._send({"method": method, "params": params})

    def request(self, method, meta=None, **params):
        request_id = next(self._ids)
        meta = {"_meta": both} if (both := self._meta | (meta or {})) else {}
        self._send({"id": request_id, "method": method, "params": params | meta})
        return request_id

    def begin(self, tool, /, meta=None, **arguments):
        return self.request("tools/call", meta, name=tool, arguments=arguments)

    def receive(self, patience=PATIENCE):
        message = self.server.result(patience)
        if "method" in message:
            self.notifications.append(message)
        else:
            assert message["id"] not in self._replies, "A request was answered twice"
            self._replies[message["id"]] = message

    def answered(self, request_id):
        return request_id in self._replies

    def reply(self, request_id):
        while not self.answered(request_id):
            self.receive()
        return self._replies[request_id]

    def outcome(self, request_id):
        """A tool's result or error, which must be the same as text and as structure."""
        result = self.reply(request_id)["result"]
        content = result["structuredContent"]
        assert json.loads(result["content"][0]["text"]) == content
        assert result.get("isError", False) == ("error" in content)
        return content

    def call(self, tool, /, meta=None, **arguments):
        return self.outcome(self.begin(tool, meta, **arguments))

    def _send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
