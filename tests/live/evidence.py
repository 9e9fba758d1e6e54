"""What is printed of a live test that has failed."""

from contextlib import suppress

LAST_REQUESTS, LAST_LINES, WIDTH = 8, 15, 400


def evidence_in(world):
    """Pairs of a heading and its text."""
    yield "the model's last requests", "\n".join(map(_told, world.model.exchanges[-LAST_REQUESTS:]))
    for pane in world.tmux("list-panes", "-a", "-F", "#{pane_id}").split():
        yield f"the terminal {pane}", _end_of(world.tmux("capture-pane", "-p", "-t", pane))
    for path in (*world.home.glob(".ccwatch/*.log"), *world.home.rglob("*.jsonl")):
        with suppress(OSError):
            yield str(path.relative_to(world.home)), _end_of(path.read_text(errors="replace"))


def _told(exchange):
    shown = ""
    with suppress(LookupError, TypeError):
        shown = exchange.tool_output
    return f"{exchange.started:.3f} was shown {shown[:WIDTH]!r}, and replied {exchange.reply}"


def _end_of(text):
    return "\n".join([line[:WIDTH] for line in text.splitlines() if line.strip()][-LAST_LINES:])
