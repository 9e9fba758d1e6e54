"""A client of the daemon that speaks the socket's lines itself, and so can get them wrong."""

import json
import socket

from harness.box import PATIENCE


class Wire:
    def __init__(self, box):
        if not box.daemon_status()["running"]:
            box.run("daemon", "start")
        self._caller = {"home": str(box.home), "cwd": str(box.cwd)}
        self.socket = box.enter_context(socket.socket(socket.AF_UNIX))
        self.lines = box.enter_context(self.socket.makefile("rb"))
        self.socket.connect(str(box.state / "daemon.sock"))
        self.socket.settimeout(PATIENCE)

    def greet(self):
        self.exchange({})
        return self

    def speak_for(self, agent):
        self._caller |= {"pid": agent.process.pid, "env": agent.env}
        return self

    def request(self, method, /, **params):
        return {"method": method, "params": params, "caller": dict(self._caller)}

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.socket.sendall(line + b"\n")

    def receive(self):
        return json.loads(next(line for line in self.lines if line.strip()))

    def exchange(self, message):
        self.send(message)
        return self.receive()
