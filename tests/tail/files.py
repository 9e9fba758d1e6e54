"""What agents, users and tools do to transcripts."""

import os

from watchd.tail.inflated import zstd


def compress(path):
    packed = path.with_name(path.name + ".zst")
    packed.write_bytes(zstd.compress(path.read_bytes(), level=1))
    return packed


def overwrite(path, old, new):
    """Keeps the size, the time and the inode."""
    assert len(old) == len(new)
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(file.read().rindex(old))
        file.write(new)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def elsewhere(agent, path=None):
    """Where archiving, or entering a work tree, puts the file."""
    folder = "archived_sessions" if agent.provider == "codex" else "projects/-a-work-tree"
    (agent.root / folder).mkdir(parents=True, exist_ok=True)
    return agent.root / folder / (path or agent.path).name


def drafted(agent, write, *args):
    with agent.draft() as data:
        write(*args)
    return bytes(data)


def drafted_turn(agent, answer):
    return drafted(agent, lambda: (agent.prompt(), agent.finish(answer)))


def pad(agent, size):
    """A turn that takes up about that many bytes."""
    agent.prompt()
    agent.result(agent.call("cat big"), "x" * size)
    agent.finish("Padded.")
