"""A hub as a release left it, which only a new machine of a later version asks."""

from harness import ClaudeActor, CodexActor
from harness.box import CCWATCH
from harness.fleet import Fleet
from release.kept import ask

_SIGNAL = ["signal", "hub:deploy", "Green", "--key", "first", "--json"]
_FROM_THE_START = ["--since", "start", "--timeout", "30", "--full"]


def keep_hub(kept, postgres):
    with Fleet(postgres) as fleet:
        build = fleet.joined("build")
        claude = ClaudeActor(build, cwd="/home/me/app").turn("The walrus sings.")
        codex = CodexActor(build, cwd="/home/me/app").turn("Café, 東京 and a heron.")
        build.json(*_SIGNAL)
        build.sync()
        build.end_background()
        # So that its answers do not change with the time.
        fleet.sql("UPDATE hosts SET heard_at = heard_at - interval '1 day'")
        fleet.sql("UPDATE events SET stored_at = stored_at + interval '100 years'")
        kept.hub.write_bytes(fleet.dump())
    ends = "--until", "message,turn_end"
    expected = [
        (["wait", "on", "--channel", "hub:deploy", *_FROM_THE_START], "Green"),
        (_SIGNAL, "'duplicate': True"),
        (["wait", "on", build.named(claude), *ends, *_FROM_THE_START], "turn_end"),
        (["show", build.named(codex), "--json"], "東京"),
        (["search", "cafe 東京", "--hub", "--json"], codex.id),
        (["list", "--hub", "--json"], claude.id),
    ]
    questions = [
        {"about": " ".join(command), "command": command, "env": {}, "exact": True}
        for command, _ in expected
    ]
    answers = ask_hub(kept, postgres, questions)
    for answer, (_, text) in zip(answers, expected, strict=True):
        assert answer["exit"] == 0, answer
        assert text in str(answer["result"]), answer
    kept.write("hub-answers", answers)


def ask_hub(kept, postgres, questions):
    with Fleet(postgres) as fleet:
        postgres.run("psql", "--set=ON_ERROR_STOP=1", fleet.database, input=kept.hub.read_bytes())
        return ask(fleet.joined("reader"), questions, CCWATCH)
