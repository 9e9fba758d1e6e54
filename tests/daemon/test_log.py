import logging

import pytest
from harness import CodexActor, McpClient

from watchd.daemon.log import MAX_BYTES, log_errors_to_stderr, open_log
from watchd.settings.paths import Home
from watchd.util.log import log

SECRET = "the-launch-code"


@pytest.fixture
def state(box):
    home = Home(box.state)
    home.create()
    handler = open_log(home)
    yield home
    logging.getLogger().removeHandler(handler)
    handler.close()


def test_the_log_is_capped_and_keeps_the_newest(state):
    for number in range(400):
        log.info("%s entry %d", "x" * 10_000, number)
    assert sum(path.stat().st_size for path in state.path.iterdir()) <= 2 * MAX_BYTES
    assert state.log.read_text().endswith("entry 399\n")


def test_neither_an_exception_nor_a_library_gets_text_into_the_log(state):
    try:
        raise ExceptionGroup(SECRET, [ValueError(SECRET)])
    except ExceptionGroup:
        log.exception("A request failed")
    logging.getLogger("some.library").warning("Rejected %s", SECRET)

    text = state.log.read_text()
    assert SECRET not in text
    for clue in ("A request failed", "ValueError", __file__, "some.library"):
        assert clue in text


def test_the_daemon_logs_no_word_of_what_passes_through_it(warm_box, channel):
    codex = CodexActor(warm_box).turn(SECRET, SECRET)
    codex.append(f"{SECRET} is no record\n".encode())
    mcp = McpClient(warm_box)
    mcp.write(f'{{"id": 0, "method": "{SECRET}"}}\n'.encode())
    mcp.call("send_session_signal", channel=channel, body=SECRET)
    armed = mcp.call(
        "wait_for_session", session_id=codex.id, channel=channel, since="start", until="turn_end"
    )
    result = mcp.call("wait_for_session", cursor=armed["cursor"])

    assert [SECRET in str(event) for event in result["events"]] == [True, True]
    assert mcp.call("wait_for_session", cursor=result["cursor"])["gap_reason"] == "corrupt"
    text = (warm_box.state / "daemon.log").read_text()
    assert "is listening" in text
    assert SECRET not in text


def test_serve_tells_of_a_failure_as_discreetly(capsys, monkeypatch):
    monkeypatch.setattr(log, "handlers", [*log.handlers])
    log_errors_to_stderr()
    log.warning("Cannot index")
    log.error("A page failed", exc_info=ValueError(SECRET))
    told = capsys.readouterr().err
    assert ("ValueError" in told, SECRET in told, "Cannot index" in told) == (True, False, False)
