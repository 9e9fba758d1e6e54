"""A log grows by appending. The older document is written anew, and can be caught half-way."""

import json

from providers.samples import append_in_pieces, copy_home


def grow(sample, box):
    source = sample.folder / sample.sessions[0]["file"]
    if source.suffix == ".jsonl":
        yield from append_in_pieces(sample, box)
        return
    copy_home(sample, box, without=[source])
    target = box.home / source.relative_to(sample.folder / "home")
    target.parent.mkdir(parents=True, exist_ok=True)
    for version in versions_of(json.loads(source.read_text())):
        data = json.dumps(version, indent=2).encode()
        for written in (b"", data[: len(data) // 2], data):
            target.write_bytes(written)
            yield


def versions_of(document):
    messages = document["messages"]
    for count, message in enumerate(messages):
        if "toolCalls" in message:
            bare = {key: value for key, value in message.items() if key != "toolCalls"}
            yield document | {"messages": [*messages[:count], bare]}
        yield document | {"messages": messages[: count + 1]}
