"""How the work's last planned turn ends."""

import json
import os
import signal
import time
from pathlib import Path

from live import installed
from rig import until

from ..plans import CLAUDE, CODEX, EVERY, HEADLESS, OTHERS, TERMINAL, Slot, scenario
from ..playing import PAST_ANSWER

END = Slot.END
GEMINI = ("gemini",)
SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
    "additionalProperties": False,
}


@scenario(END, EVERY)
def two_texts(run, script):
    script.say()
    script.pause(1)
    script.answer()


@scenario(END, EVERY)
def long_answer(run, script):
    # Gemini CLI takes a text that repeats itself for a loop.
    words = (" ".join(f"w{line}x{n}" for n in range(16)) for line in range(30))
    script.add("say", "<nl>".join(f"Naïve line {n} ✓ {each} end" for n, each in enumerate(words)))
    script.add("next")
    run.shows_answer = False  # It is wrapped and indented there.


@scenario(END, EVERY)
def silence(run, script):
    script.say()
    script.command("echo tidied")
    script.add("next")


@scenario(END, EVERY)
def api_error(run, script):
    # The other agents would try again for minutes after some of these.
    script.add("http", 400 if run.is_other else run.random.choice([400, 401, 429, 500]))


@scenario(END)
def refusal(run, script):
    for _ in range(run.random.randint(1, 3) if run.claude else 1):  # Claude Code asks again.
        script.add("refuse")
    run.ends_early = True


@scenario(END, EVERY)
def output_limit(run, script):
    if run.plan.setup == "pi":
        run.agent.model["maxTokens"] = 20  # As many as the scripted model says that it wrote.
    script.say()
    script.add("limit")


@scenario(END, ("pi",))
def early_limit(run, script):
    """pi takes back a reply that is cut below its limit. Only its events then state a result."""
    if run.headless:
        run.flags += ["--mode", "json"]
    script.say()
    script.add("limit")


@scenario(END, claims="hooks", weight=2)
def hook_sends_back(run, script):
    verdict = json.dumps({"decision": "block", "reason": "Run the tests first."})
    once = f"grep -qF '{PAST_ANSWER}' || [ -e ~/sent ] && exit 0; touch ~/sent"
    run.hook("Stop", f"{once}; sleep 1; echo '{verdict}'")
    script.answer()
    script.pause(1)
    script.answer()


@scenario(END, claims="hooks")
def hook_stops_at_the_end(run, script):
    run.hook("Stop", """touch ~/ran; echo '{"continue": false, "stopReason": "Enough."}'""")
    script.answer()
    run.proofs["the hook"] = (run.world.home / "ran").exists


@scenario(END, mode=HEADLESS, claims="hooks")
def hook_stops_after_a_call(run, script):
    stop = """echo '{"continue": false, "stopReason": "Enough."}'"""
    run.hook("PostToolUse", f"grep -q last-call || exit 0; touch ~/ran; {stop}")
    script.say()
    script.command("echo last-call")
    run.proofs["the hook"] = (run.world.home / "ran").exists


@scenario(END, mode=HEADLESS, claims="format", weight=2)
def structured_output(run, script):
    if run.claude:
        run.flags += ["--json-schema", json.dumps(SCHEMA)]
        script.tool("StructuredOutput", answer="Naïve, and right.")
    else:
        run.flags += ["--output-schema", str(run.write("~/schema.json", json.dumps(SCHEMA)))]
        script.add("say", json.dumps({"answer": "Naïve, and right."}))
        script.add("next")


@scenario(END, CLAUDE, HEADLESS)
def max_turns(run, script):
    run.flags += ["--max-turns", str(run.random.randint(1, 3))]
    _call_on(run, script)


@scenario(END, CLAUDE, HEADLESS)
def max_budget(run, script):
    run.flags += ["--max-budget-usd", "0.1"]
    script.add("tokens", 100000)
    _call_on(run, script)


def _call_on(run, script):
    for _ in range(4):
        script.command("echo again")
    script.answer()
    run.ends_early = True
    run.proofs["the limit"] = lambda: run.process.returncode == 1


@scenario(END, EVERY, TERMINAL, claims="typing", weight=3)
def queued_prompt(run, script):
    more, key = run.next_prompt(), "Tab" if run.plan.setup in CODEX else "Enter"
    script.meanwhile(lambda _: run.terminal.send(more.prompt, key))
    script.answer()


@scenario(END, GEMINI, TERMINAL, claims="typing")
def queued_behind_hook(run, script):
    run.agent.add_hook("AfterAgent", "sleep 4")
    run.awaited.append(lambda: any(each.name.startswith("more") for each in run.exchanges()))
    queued_prompt(run, script)


@scenario(END, CODEX, TERMINAL, claims="typing")
def queue_command(run, script):
    more = run.next_prompt()

    def queue(_):
        thread = run.session or min(run.sessions())
        run.agent.spawn("queue", "--thread", thread, "--message", more.prompt).communicate()
        run.awaited.append(lambda: any(each.name == more.name for each in run.exchanges()))

    script.meanwhile(queue)
    script.answer()


@scenario(END, EVERY, TERMINAL, claims="typing")
def escape(run, script):
    cut_short(run, script, lambda: run.terminal.press(*run.agent.interrupt_keys))


@scenario(END, OTHERS, name="kill")
def kill_with_children(run, script):
    cut_short(run, script, lambda: installed.kill(run.agent, (run.process or run.terminal).pid))


@scenario(END, claims="server")
def kill(run, script):
    cut_short(run, script, lambda: _signal(run, signal.SIGKILL))


@scenario(END, CLAUDE + CODEX + GEMINI, claims="server")
def terminate(run, script):
    cut_short(run, script, lambda: _signal(run, signal.SIGTERM))


@scenario(END, CLAUDE + CODEX + GEMINI, HEADLESS)
def interrupt(run, script):
    cut_short(run, script, lambda: _signal(run, signal.SIGINT))


def _signal(run, number):
    if run.headless:
        os.kill(run.process.pid, number)
        run.process.wait(60)
    else:
        run.terminal.kill(number)


def _records(run):
    """A database has its newest rows in a log beside it."""
    return [
        each
        for path in run.agent.transcripts()
        for each in (path, Path(f"{path}-wal"))
        if each.exists()
    ]


def cut_short(run, script, action):
    def cut(exchange):
        # Claude Code writes late, and what no file holds is beyond any watcher.
        # Under `--restricted` it has no shell, so the record is that of the call alone.
        sign = b"echo before-the-cut" if "--restricted" in run.flags else b"before-the-cut\\n"
        until(lambda: any(sign in path.read_bytes() for path in _records(run)), "the record")
        run.cut, run.cut_at = exchange, time.time()
        action()

    script.command("echo before-the-cut; echo recorded")
    script.meanwhile(cut)
    script.answer()
    run.proofs["the cut"] = lambda: run.cut
