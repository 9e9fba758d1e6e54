"""Random things happen to a real transcript, and every cursor must agree with a model of it.

The model is the list of lines in each file, and what each line means. A watcher in the model
remembers the bytes that it has read. While the file still begins with them it must get exactly
the events of the later lines, under the ids that anyone else got. Once it does not, a gap.
"""

import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from harness import Box, ClaudeActor, CodexActor
from harness.engine import Engine
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from providers.reading import EVERYTHING, told
from tail.files import compress, drafted, elsewhere, overwrite

_serials = count()
picks = st.integers(0, 100)


@dataclass
class Line:
    data: bytes
    #: start, prompt, say, end or damage; None for a line that means nothing.
    role: str | None = None
    text: str = ""
    serial: int = field(default_factory=_serials.__next__)


@dataclass
class File:
    path: Path
    lines: list[Line]
    compressed: bool = False

    @property
    def data(self):
        return b"".join(line.data for line in self.lines)


@dataclass(frozen=True)
class Watcher:
    cursor: str
    file: int
    read: bytes


class Transcript(RuleBasedStateMachine):
    def __init__(self, home, actor):
        super().__init__()
        self.box = Box(tempfile.mkdtemp(dir=home), shared=True)
        self.engine, self.agent = Engine(self.box), actor(self.box)
        self.files = [File(self.agent.path, [])]
        self.to_write, self.half, self.ids = [], b"", {}
        if actor is CodexActor:
            self.write(Line(drafted(self.agent, self.agent.describe)))
        self.append(1)
        self.watchers = [self.at_end(self.engine.arm(self.agent.id, until=EVERYTHING))]

    def teardown(self):
        self.box.close()

    @rule(lines=st.integers(1, 4))
    def append(self, lines):
        for _ in range(lines):
            self.write(self.next_line())
            self.to_write.pop(0)

    @rule(cut=st.floats(0, 1))
    def append_half_a_line(self, cut):
        rest = self.next_line().data[len(self.half) : -1]
        self.add(piece := rest[: round(cut * len(rest))])
        self.half += piece

    @precondition(lambda self: not self.half)
    @rule()
    def crash_in_mid_line(self):
        self.write(Line(self.next_line().data[:30], "damage"))
        self.to_write = []
        self.append(1)

    @rule(pick=picks)
    def truncate(self, pick):
        file = self.plain_file()
        del file.lines[1 + pick % len(file.lines) :]
        if file.lines[-1].role == "damage":
            file.lines.pop()
        self.to_write, self.half = [], b""
        with file.path.open("r+b") as transcript:
            transcript.truncate(len(file.data))

    @precondition(lambda self: any(line.role == "say" for line in self.files[-1].lines))
    @rule(pick=picks)
    def rewrite(self, pick):
        file = self.plain_file()
        messages = [line for line in file.lines if line.role == "say"]
        line = messages[pick % len(messages)]
        changed = line.data.replace(line.text.encode(), line.text.swapcase().encode())
        overwrite(file.path, line.data, changed)
        line.data, line.text = changed, line.text.swapcase()

    @rule()
    def move(self):
        file = self.plain_file()
        home = self.agent.path.with_name(file.path.name)
        file.path = file.path.rename(elsewhere(self.agent, home) if file.path == home else home)

    @precondition(lambda self: self.agent.provider == "codex" and not self.half)
    @rule()
    def change_rollout(self):
        first = Line(drafted(self.agent, self.agent.new_rollout))
        self.files.append(File(self.agent.path, []))
        self.to_write = []
        self.write(first)

    @precondition(lambda self: self.agent.provider == "codex")
    @rule(pick=picks)
    def compress(self, pick):
        if not (file := self.files[pick % len(self.files)]).compressed:
            compress(file.path)
            file.path.unlink()
            file.compressed = True

    @rule()
    def restart(self):
        self.engine.restart()

    @rule()
    def arm(self):
        self.watchers.append(self.at_end(self.engine.arm(self.agent.id, until=EVERYTHING)))

    @rule(pick=picks)
    def resume(self, pick):
        self.watchers.append(self.check(self.watchers[pick % len(self.watchers)]))

    @invariant()
    def the_latest_cursor_gets_what_the_model_says(self):
        self.check(self.watchers[-1])

    def check(self, watcher):
        events, result = self.engine.drain(watcher.cursor)
        got = [(e["event_id"], text) for e, text in zip(events, told(events), strict=True)]
        data = self.files[watcher.file].data
        if not data.startswith(watcher.read):
            size = len(data) + len(self.half) * (watcher.file == len(self.files) - 1)
            reason = "truncated" if size < len(watcher.read) else "rewritten"
            assert (got, result["status"], result["gap_reason"]) == ([], "gap", reason)
            return self.at_end(result["cursor"])
        while result["status"] == "gap":
            got.append((None, result["gap_reason"]))
            events, result = self.engine.drain(result["cursor"])
            got += [(e["event_id"], text) for e, text in zip(events, told(events), strict=True)]
        due = [each for place, *each in self.meaning() if place > (watcher.file, len(watcher.read))]
        assert [text for _, text in got] == [text for _, text in due]
        for (event_id, _), (key, _) in zip(got, due, strict=True):
            assert self.ids.setdefault(key, event_id) == event_id
        assert len(set(self.ids.values())) == len(self.ids)
        return self.at_end(result["cursor"])

    def meaning(self):
        """Each event with the place that gives it, and a key that stands for its id."""
        latest = None
        for number, file in enumerate(self.files):
            offset = 0
            for line in file.lines:
                place = number, (offset := offset + len(line.data))
                if line.role == "damage":
                    yield place, None, "corrupt"
                elif line.role == "say":
                    yield place, ("message", line.serial), line.text
                elif line.role in ("start", "end") and latest:
                    outcome = "[completed]" if line.role == "end" else "[interrupted]"
                    yield place, ("end", latest.serial), outcome
                if line.role in ("start", "prompt", "say", "end"):
                    latest = None if line.role == "end" else line

    def at_end(self, cursor):
        return Watcher(cursor, len(self.files) - 1, self.files[-1].data)

    def next_line(self):
        if not self.to_write:
            agent, text = self.agent, f"Answer {next(_serials)}."
            start, *prompt = drafted(agent, agent.prompt).splitlines(keepends=True)
            said, end = drafted(agent, agent.finish, text).splitlines(keepends=True)
            self.to_write = [Line(start, "start"), *(Line(each, "prompt") for each in prompt)]
            self.to_write += [Line(said, "say", text), Line(end, "end")]
        return self.to_write[0]

    def write(self, line):
        self.add(line.data[len(self.half) :])
        self.half = b""
        self.files[-1].lines.append(line)

    def add(self, data):
        path = self.plain_file().path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as transcript:
            transcript.write(data)

    def plain_file(self):
        """The file that is being written. As on a resume, it is decompressed first."""
        if (file := self.files[-1]).compressed:
            file.path.write_bytes(file.data + self.half)
            file.path.with_name(file.path.name + ".zst").unlink()
            file.compressed = False
        return file


@pytest.mark.parametrize("actor", [ClaudeActor, CodexActor])
def test_every_cursor_agrees_with_the_model(home, actor, monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._FIRST_REACH_BYTES", 700)
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._REACH_GROWTH", 2)
    quick = settings(
        max_examples=25,
        stateful_step_count=30,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Transcript(home, actor), settings=quick)
