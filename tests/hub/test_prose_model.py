"""What was once searchable stays so, once, until it is pruned, and what was pruned never returns.

A random program works on one session's transcript, and the index and a hub are compared with a
model. Every message is a word of its own. The model knows which of them the files hold, and with
which text, by reading the files. Nothing looks between two checks, but for the daemon by itself.
"""

import re
import tempfile
from itertools import count
from pathlib import Path

import pytest
from harness import ClaudeActor, CodexActor
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from watchd.errors import WatchError

#: A message's number, and how often it has been edited.
WORD = re.compile(r"\bw(\d+)v\d+\b")
PICK = st.integers(0, 1000)
NUMBERS = count(1)


class Session(RuleBasedStateMachine):
    def __init__(self, machine, actor):
        super().__init__()
        self.machine, self.agent = machine, actor(machine)
        #: By number, what has been indexed and not pruned: its latest text, and its sequence.
        self.texts, self.sequences = {}, {}
        self.pruned, self.pruned_in_hub = set(), set()
        self.paths, self.copies, self.is_saved = {self.agent.path}, [], False

    def held(self):
        data = "".join(path.read_text() for path in self.paths if path.exists())
        return {int(found[1]): found[0] for found in WORD.finditer(data)}

    def observe(self):
        """Before a step that takes text from the files, so that it is certain what was indexed."""
        self.machine.call("sync")
        self.texts |= {n: text for n, text in self.held().items() if n not in self.pruned}

    def pick(self, choice, among):
        return sorted(among)[choice % len(among)]

    @initialize()
    def begin(self):
        self.append(with_tool=True)

    @rule(with_tool=st.booleans())
    def append(self, with_tool):
        if self.agent.provider == "codex" and not self.agent.path.exists():
            self.agent.describe()
        self.agent.prompt(f"w{next(NUMBERS)}v0")
        if with_tool:
            self.agent.result(self.agent.call("ls"), "files")
        self.agent.finish(f"w{next(NUMBERS)}v0")

    @precondition(lambda self: self.agent.provider == "codex")
    @rule()
    def new_rollout(self):
        self.agent.new_rollout()
        self.paths.add(self.agent.path)

    @rule(choice=PICK)
    def delete(self, choice):
        self.observe()
        self.pick(choice, self.paths).unlink(missing_ok=True)

    @precondition(lambda self: self.agent.path.exists())
    @rule()
    def copy(self):
        self.copies.append((self.agent.path, self.agent.path.read_bytes()))

    @precondition(lambda self: self.copies)
    @rule(choice=PICK)
    def put_a_copy_back(self, choice):
        self.observe()
        path, data = self.pick(choice, self.copies)
        path.write_bytes(data)

    @precondition(lambda self: self.held())
    @rule(choice=PICK)
    def edit(self, choice):
        self.observe()
        number = self.pick(choice, held := self.held())
        old, new = held[number].encode(), f"w{number}v{next(NUMBERS)}".encode()
        for path in filter(Path.exists, self.paths):
            path.write_bytes(path.read_bytes().replace(old, new))

    @precondition(lambda self: self.held())
    @rule()
    def save(self):
        self.is_saved |= self.ask_library("bookmark_save")

    @precondition(lambda self: self.is_saved)
    @rule(after_deleting=st.booleans())
    def restore(self, after_deleting):
        self.observe()
        for path in self.paths if after_deleting else ():
            path.unlink(missing_ok=True)
        assert self.ask_library("bookmark_restore") or not after_deleting

    @precondition(lambda self: self.is_saved)
    @rule()
    def export(self):
        """What was pruned stays out of the copy, although that has another id."""
        options = {"directory": tempfile.mkdtemp(dir=self.machine.home), "new_id": True}
        copy = self.machine.call("bookmark_export", session=self.agent.id, **options)["session_id"]
        self.machine.sync()
        for in_hub, pruned in ((False, self.pruned), (True, self.pruned | self.pruned_in_hub)):
            texts = " ".join(each["text"] for each in self.messages(in_hub, copy))
            assert not pruned & set(map(int, WORD.findall(texts))), f"{in_hub=}"

    def ask_library(self, method, **options):
        """It refuses what would lose a saved or a present file."""
        try:
            self.machine.call(method, session=self.agent.id, **options)
        except WatchError as error:
            assert error.as_json()["error"] == "conflict", error
            return False
        return True

    @rule(choice=PICK, in_hub=st.booleans())
    def prune(self, choice, in_hub):
        self.observe()
        if len(self.texts.keys() - self.pruned_in_hub) < 2:
            return
        number, where = self.pick(choice, self.texts), {"session": self.agent.id}
        if in_hub:
            self.machine.sync()
        request = {**where, "matching": f"w{number}v", "remove": True}
        removed = self.machine.call("prune", hub=in_hub, **request)["entry_count"]
        assert removed == (not in_hub or number not in self.pruned_in_hub)
        (self.pruned_in_hub if in_hub else self.pruned).add(number)
        if not in_hub:
            del self.texts[number]

    @rule(force=st.booleans())
    def sync(self, force):
        self.machine.call("sync", force=force)

    @rule()
    def restart(self):
        self.machine.run("daemon", "stop")
        self.machine.start_daemon()

    @rule()
    def check(self):
        self.observe()
        self.machine.sync()
        held = self.held()
        for in_hub in (False, True):
            numbers = sorted(self.texts.keys() - (self.pruned_in_hub if in_hub else set()))
            messages = self.messages(in_hub)
            assert [(each["text"], "kept" in each) for each in messages] == [
                (self.texts[number], number not in held) for number in numbers
            ], f"{in_hub=}"
            for number, message in zip(numbers, messages, strict=True):
                assert self.sequences.setdefault(number, message["sequence"]) == message["sequence"]
            assert self.hits(in_hub) == len(numbers)

    def messages(self, in_hub, session=None):
        name = session or self.agent.id
        return self.machine.call("show", hub=in_hub, session=name)["messages"]

    def hits(self, in_hub):
        where = {"session": self.agent.id}
        scope = {"hub": True} if in_hub else {"scope": "prose"}
        found = self.machine.call("search", query="w*", **where, **scope)["sessions"]
        return sum(each["match_count"] for each in found)

    def teardown(self):
        self.check()
        # Few programs prune, save and export in that order by chance, so each ends with that.
        self.append(with_tool=False)
        self.prune(-1, in_hub=True)
        self.prune(-2, in_hub=False)
        self.save()
        self.export()


@pytest.mark.parametrize("actor", [ClaudeActor, CodexActor])
def test_prose_stays_once_until_it_is_pruned(fleet, actor):
    machine = fleet.joined("laptop")
    quick = settings(
        max_examples=5,
        stateful_step_count=25,
        derandomize=True,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Session(machine, actor), settings=quick)


def test_an_index_that_is_lost_takes_nothing_from_the_hub(fleet):
    machine = fleet.joined("laptop")
    agent = ClaudeActor(machine).turn("One.", "First").turn("Regretted.", "Second")
    machine.sync()
    machine.call("prune", matching="Regretted", remove=True)
    machine.run("daemon", "stop")
    for path in (machine.state / "index").glob("index.db*"):
        path.unlink()
    agent.path.unlink()
    agent.turn("Three.", "Third")
    machine.start_daemon()
    machine.sync()
    for in_hub in (False, True):
        messages = machine.call("show", hub=in_hub, session=agent.id)["messages"]
        assert [each["text"] for each in messages] == ["First", "One.", "Second", "Third", "Three."]
        assert ["kept" in each for each in messages] == [True] * 3 + [False] * 2
