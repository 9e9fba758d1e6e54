"""A thread's document is written anew at each change: in place by Amp, and whole by `sync`."""

import json
import shutil


def _paths(sample, box):
    for session in sample.sessions:
        is_local = session["file"].startswith("home/")
        root = box.home / ".local/share/amp" if is_local else box.state / "fetched/amp"
        (root / "threads").mkdir(parents=True, exist_ok=True)
        yield sample.folder / session["file"], root / "threads" / f"{session['id']}.json"


def lay_out(sample, box):
    for source, target in _paths(sample, box):
        shutil.copyfile(source, target)


def grow(sample, box):
    for source, target in _paths(sample, box):
        thread = json.loads(source.read_text())
        for count, message in enumerate(thread["messages"]):
            for stage in [*_drafts(message), message]:
                text = json.dumps(thread | {"messages": [*thread["messages"][:count], stage]})
                for written in (text[: len(text) // 2], text):
                    target.write_text(written)
                    yield


def _drafts(message):
    if message["role"] == "assistant":
        yield message | {
            "content": [{"type": "text", "text": "Hal"}],
            "state": {"type": "streaming"},
        }
    elif message["content"][0]["type"] == "tool_result":
        yield message | {"content": [message["content"][0] | {"run": {"status": "in-progress"}}]}
