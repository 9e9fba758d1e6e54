"""An index with vectors. It is apart from the home, since not every Python can run the model."""

import gzip

from harness import ClaudeActor
from harness.meaning import use_model
from release.kept import empty_stage

DOG, CAR = "The puppy barks at the postman.", "The sedan needs new tyres and brakes."


def keep_vectors(target, **options):
    with empty_stage() as box:
        use_model(box)
        for text in (DOG, CAR):
            (agent := ClaudeActor(box)).turn(text)
            box.json("sync", "--embed", "--json", **options)
            agent.path.unlink()
        box.json("sync", "--json", **options)
        assert box.run("daemon", "stop", **options).returncode == 0
        target.write_bytes(gzip.compress((box.state / "index/index.db").read_bytes(), mtime=0))
