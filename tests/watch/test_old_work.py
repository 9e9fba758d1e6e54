"""Reporting work that ended long ago costs the same, however much has been written since."""

from harness import works
from providers.reading import bytes_read
from tail.files import pad


def test_its_earlier_turns_are_found_without_reading_to_the_end(engine, claude, monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl.BATCH_BYTES", 50_000)
    claude.skew = -20_000
    claude.prompt()
    cursor = engine.arm(claude.id, until=["turn_end", "done"])
    call = {"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": "/early.txt"}}
    claude.record("assistant", message={"content": [call], "stop_reason": "tool_use"})
    claude.result("1", "Written.")
    works.start_job(claude, "subagent", "1")
    works.end_turn(claude, "It is on its way.", ["subagent"])
    cursor = engine.wait(cursor)["cursor"]
    claude.skew += 60
    works.notify(claude, "subagent", "1")
    claude.finish("Over.")
    for _ in range(200):
        claude.skew += 60
        pad(claude, 30_000)

    engine.restart()
    before = bytes_read()
    done = next(each for each in engine.wait(cursor)["events"] if each["kind"] == "done")
    assert (done["excerpt"], done["files_changed"]) == ("Over.", ["/early.txt"])
    assert bytes_read() - before < claude.path.stat().st_size / 2
