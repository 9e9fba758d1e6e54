import pytest
from harness import ClaudeActor
from harness.tui import viewing

from ccwatch_cli.tui.look import DARK
from ccwatch_cli.tui.reading.layout import Layout, marks_of
from ccwatch_cli.tui.row import ListRow

HOSTILE = (
    "[bold red]markup[/] [@click=app.quit]x[/] [/nothing] :smile:",
    "[link](http://localhost/a) ![image](http://localhost/b) <http://localhost/c>",
    "<script>alert(1)</script> &#13; &amp; '\"$(touch owned)",
)
ESCAPES = "\x1b[2J\x1b]52;c;b3duZWQ=\x07\x9b31m\x1b]8;;http://localhost/\x1b\\"


@pytest.fixture
def long_session(claude):
    with claude.draft() as whole:
        for number in range(100):
            claude.prompt(f"Question {number}.")
            claude.result(claude.call("make"), "a haystack" if number == 70 else "made")
            claude.finish(f"Answer {number}." + " A needle." * (number in (30, 60)))
    claude.append(bytes(whole))
    return claude


async def test_it_opens_at_the_end_and_pages_back_with_nothing_lost(long_session):
    async with viewing() as viewer:
        await viewer.press("enter")
        await viewer.sees("Answer 99.", "200 / 200")
        transcript = viewer.app.screen.transcript
        assert len(transcript._blocks) < 50
        while "Answer 75." not in viewer.text:
            await viewer.press("pageup")
        said = [line.plain.strip("┃ ") for line in transcript._lines if "." in line.plain]
        everything = [f"{kind} {n}." for n in range(100) for kind in ("Question", "Answer")]
        assert said == everything[-len(said) :]
        await viewer.press("g")
        await viewer.sees("┃ Question 0.", "Answer 0.", without=["make"])
        await viewer.press("t")
        await viewer.sees("┃ Question 0.", "Bash", "make", "└ result", "made")


async def test_it_jumps_to_the_match_and_on_to_the_next(long_session):
    async with viewing() as viewer:
        await viewer.press("/", *"need", "enter")
        await viewer.sees("Answer 60. A needle.", "match 2 of 2")
        assert viewer.style_of("needle").bgcolor.name == DARK.yellow
        await viewer.press("n")
        await viewer.sees("Answer 30. A needle.", "match 1 of 2")
        await viewer.press("/", *"hay", "enter")
        await viewer.sees("a haystack", "Answer 70.", "/ 200")
        await viewer.press("escape")
        await viewer.sees("/ need")


async def test_it_follows_a_live_session_only_from_the_end(long_session):
    long_session.launch()
    async with viewing() as viewer:
        await viewer.press("enter")
        await viewer.sees("following", "Answer 99.")
        long_session.turn("Fresh news.")
        await viewer.sees("Fresh news.")
        await viewer.press("up", "up")
        long_session.turn("Later news.")
        await viewer.sees("/ 204", without=["Later news.", "following"])
        long_session.path.write_bytes(b"")
        long_session.turn("All anew.")
        await viewer.sees("/ 206")  # What the file has lost is kept.
        await viewer.press("end")
        await viewer.sees("All anew.")


async def test_hostile_text_stays_text_on_every_screen(box, hostile_directory):
    text = "\n\n".join([*HOSTILE, ESCAPES])
    ClaudeActor(box, cwd=hostile_directory).turn(text, text)

    async def sees_as_text(*texts):
        await viewer.sees(*texts)
        segments = [segment for strip in viewer.strips for segment in strip]
        assert all(segment.text.isprintable() for segment in segments)
        assert not any(x.style.link or "@click" in x.style.meta for x in segments if x.style)

    async with viewing((240, 30)) as viewer:
        await sees_as_text(f"claude  {HOSTILE[0]}", "[red]a'b\"c", *HOSTILE)
        await viewer.press("/", *"markup")
        await sees_as_text("2 matches", HOSTILE[0])
        await viewer.press("enter")
        await sees_as_text("2 / 2", "┃ �31m")  # Whole escape sequences are left out.
        assert [viewer.text.count(each) for each in HOSTILE[1:]] == [2, 2]
        await viewer.press("c")
        await sees_as_text("Copied: cd $'")
        hostile_directory.rmdir()
        await viewer.press("r")
        await sees_as_text("The session's directory", "[red]")


def test_a_match_deep_in_a_huge_message_is_shown():
    message = {"role": "tool", "at": None, "text": f"{'x' * 70}\n" * 5000 + "needle"}
    marked = marks_of([{"snippet": "needle", "highlights": [(0, 6)]}])
    layout = Layout(ListRow("id", "claude", None, None, None, None), 80, DARK, marked)
    folded, whole = layout.lines_of(message), layout.lines_of(message, whole=True)
    assert len(folded) < 15
    assert "355,006 characters" in folded[-1].plain
    assert "needle" in whole[-1].plain


async def test_the_smallest_terminal_breaks_nothing(claude):
    claude.turn("| a | b |\n|---|---|\n| 1 | 2 |\n\n- one\n\n```sh\nls\n```", "Still here")
    async with viewing((3, 2)) as viewer:
        for key in ("?", "q", "/", *"on", "escape", "enter"):
            await viewer.press(key)
            await viewer.pilot.pause()
        await viewer.pilot.resize_terminal(60, 20)
        await viewer.sees("┃ Still here", "• one")
