"""Answers from agents' servers and our extensions: a result, or the one error that is promised."""

import json
import os
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from fuzz.effort import fuzz
from fuzz.values import JSON, damaged, mutated
from hypothesis import example, given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

from watchd.providers.codex.live import server as codex
from watchd.providers.kit.presence_records import prompting
from watchd.providers.kit.presence_records.record import PresenceRecord
from watchd.providers.opencode.live import server as opencode
from watchd.providers.parts.delivery import Unwakeable
from watchd.settings.paths import Home

DEEP = b"[" * 60_000
ANY_JSON = JSON.map(lambda value: json.dumps(value).encode())


@contextmanager
def answering(listener, answer_to):
    """Gives one client ``answer_to`` its first bytes, and then the end of the stream."""

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            client.sendall(answer_to(client.recv(1 << 16)))
            client.shutdown(socket.SHUT_WR)
            while client.recv(1 << 16):
                pass

    (thread := threading.Thread(target=serve, daemon=True)).start()
    try:
        yield
    finally:
        thread.join(30)


@pytest.fixture
def listener(home):
    with Home(str(home)).socket_address("s") as path, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        yield listener


def frame(data, opcode=Opcode.TEXT, *, fin=True):
    return Frame(opcode, data, fin).serialize(mask=False)


STATUS = {"type": "active", "activeFlags": ["waitingOnApproval"]}
REPLY = {"id": 2, "result": {"thread": {"status": STATUS}}}
SOUND = json.dumps(REPLY).encode()


@pytest.fixture
def ask_codex(home, listener, monkeypatch):
    monkeypatch.setattr(codex._conversation.__wrapped__, "__defaults__", (30,))

    def ask(frames, spoil=bytes):
        def answer_to(request):
            (protocol := ServerProtocol()).receive_data(request)
            greeting = protocol.accept(protocol.events_received()[0]).serialize()
            return spoil(greeting) + frame(b'{"id":1}') + frames

        client = codex.AppServer(str(home))
        client.socket = "s"
        with answering(listener, answer_to), suppress(codex.Unreachable):
            return client.first_waiting(["t"])
        return None

    monkeypatch.chdir(home)  # A socket's whole path may be too long.
    monkeypatch.setattr(codex.kernel, "real_path", os.fspath)
    return ask


@fuzz(30)
@given(st.integers(0, len(SOUND)), ANY_JSON)
def test_codex_may_split_its_answer_and_say_anything_before_it(ask_codex, cut, notice):
    first, rest = frame(SOUND[:cut], fin=False), frame(SOUND[cut:], Opcode.CONT)
    assert ask_codex(frame(notice) + first + frame(b"", Opcode.PING) + rest) == ("t", "permission")


@fuzz(60)
@given(
    damaged(frame(SOUND)) | mutated(REPLY).map(lambda x: frame(json.dumps(x).encode())),
    st.just(300) | st.integers(0, 200),
)
@example(frame(DEEP), 300)
@example(b"\x81\x7f" + b"\xff" * 8, 300)
def test_rubbish_from_codex_is_no_fault(ask_codex, frames, at):
    found = ask_codex(frames, lambda greeting: greeting[:at] + greeting[at + 1 :])
    assert found in (None, ("t", "permission"))


@fuzz(40)
@given(ANY_JSON | damaged(b'{"taken": true}'))
@example(DEEP)
def test_an_extension_gives_an_object_or_cannot_be_woken(home, listener, reply):
    record = PresenceRecord("s", os.getpid(), 0, 0, 0, socket="s")
    with answering(listener, lambda _: reply + b"\n"), suppress(Unwakeable):
        assert isinstance(prompting.send(str(home), record, "id", text="t"), dict)


HEAD = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"
CHUNKED = HEAD + b'Transfer-Encoding: chunked\r\n\r\nc\r\n{"data":[1]}\r\n0\r\n\r\n'


@fuzz(40)
@given(damaged(CHUNKED) | ANY_JSON.map((HEAD + b"\r\n").__add__))
@example(HEAD + b"\r\n" + DEEP)
def test_rubbish_from_opencode_is_no_fault(answer):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = opencode.SharedServer(os.getpid(), time.time(), *listener.getsockname(), "word")
        with answering(listener, lambda _: answer), suppress(opencode.Unreachable):
            assert isinstance(server.get_list("agent"), list)
