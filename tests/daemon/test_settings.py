import pytest

from watchd.errors import InvalidArgument
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.util.durations import parse_duration

PLAIN = b'[daemon]\nidle_exit = "5m"\n'


@pytest.fixture
def state(box):
    box.state.mkdir()
    return Home(box.state)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        b"\xef\xbb\xbf" + PLAIN,
        PLAIN.replace(b"\n", b"\r\n"),
        PLAIN.replace(b"\n", b"\r"),
        "# Café\n[daemon]  # ours\n\n\tidle_exit='5 M' # why".encode(),
        b"daemon.idle_exit = 300",
    ],
)
def test_settings_read_the_same_however_they_were_saved(state, content):
    state.config.write_bytes(content)
    assert Settings.load(state).idle_exit == 300


def test_settings_may_be_a_symlink_or_absent(box, state):
    assert Settings.load(state).idle_exit == 30 * 60
    (box.home / "dotfile").write_bytes(PLAIN)
    state.config.symlink_to(box.home / "dotfile")
    assert Settings.load(state).idle_exit == 300


@pytest.mark.parametrize(
    ("content", "clue"),
    [
        (b"[daemon]\nidle_exit = 5m\n", "line 2"),
        (b'[daemon]\nidle_exit = "5m', "line 2"),
        (b"[daemon]\n# Caf\xe9\n", "line 2"),
        (PLAIN.decode().encode("utf-16"), "is UTF-16, not UTF-8. Save it as UTF-8"),
        (PLAIN.decode().encode("utf-16-be"), "is UTF-16"),
        (PLAIN.replace(b"= ", "=\xa0".encode()), "line 2, column 12), at U+00A0 NO-BREAK SPACE"),
        ("[daemon]\nidle_exit = \u201c5m\u201d".encode(), "LEFT DOUBLE QUOTATION MARK"),
        (b"```toml\n" + PLAIN + b"```\n", "line 1, column 1), at a Markdown code fence"),
        (b'[daemon]\nidle_exit = "soon"', "1h30m"),
        (b"[daemon]\nidle-exit = 5", "Use one of: idle_exit"),
        (b"[deamon]\nidle_exit = 5", "under [daemon]"),
        (b"idle_exit = 5", "under [daemon]"),
    ],
)
def test_bad_settings_are_refused_with_the_file_and_the_place(state, content, clue):
    state.config.write_bytes(content)
    with pytest.raises(InvalidArgument) as refusal:
        Settings.load(state)
    assert str(state.config) in str(refusal.value)
    assert clue in str(refusal.value)


def test_the_command_that_would_start_the_daemon_reports_bad_settings(box, state):
    state.config.write_text("[daemon\n")
    assert "line 1" in box.error("wait", "arm", "--channel", "a")["message"]
    assert [path.name for path in box.state.iterdir()] == ["config.toml"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("90", 90),
        ("1.5s", 1.5),
        ("500ms", 0.5),
        ("2h", 7200),
        ("1h30m", 5400),
        (".5", 0.5),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text, "--timeout") == seconds


@pytest.mark.parametrize("text", ["", "-1", "1h30", "1,5s", "5 minutes", "nan", "inf", "1e9", "٣"])
def test_what_is_no_duration_is_not_guessed_at(text):
    with pytest.raises(InvalidArgument, match="--timeout"):
        parse_duration(text, "--timeout")
