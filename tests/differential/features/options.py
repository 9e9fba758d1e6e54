"""Flags and settings that change how a turn goes, or how it is recorded."""

import base64
import json
import uuid

from rig.driver import toml

from ..plans import CLAUDE, CODEX, CODEX_OTHER, HEADLESS, TERMINAL, Slot, scenario

OPTION = Slot.OPTION
REVIEWER = json.dumps({"reviewer": {"description": "Reviews code", "prompt": "You review code."}})
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg"
    "=="
)


def flags(name, setups, *words, mode=None, claims="", weight=1):
    register = scenario(OPTION, setups, mode, name=name, claims=claims, weight=weight)
    register(lambda run: run.flags.extend(words))


flags("other-model", CLAUDE, "--model", "sonnet", "--fallback-model", "opus", "--effort", "low")
flags("custom-agent", CLAUDE, "--agents", REVIEWER, "--agent", "reviewer", claims="agents")
flags("named", CLAUDE, "--name", "worker")
flags("small-context", CLAUDE, "--autocompact", "100000")
flags(
    "suggestions",
    CLAUDE,
    "--prompt-suggestions=true",
    "--output-format",
    "stream-json",
    "--verbose",
    mode=HEADLESS,
    claims="output",
)
flags(
    "streamed-output",
    CLAUDE,
    "--output-format",
    "stream-json",
    "--verbose",
    "--include-partial-messages",
    "--include-hook-events",
    "--forward-subagent-text",
    mode=HEADLESS,
    claims="output",
)
flags(
    "dont-ask",
    CLAUDE,
    "--permission-mode",
    "dontAsk",
    "--permission-prompts",
    "none",
    mode=HEADLESS,
)
flags("tool-rules", CLAUDE, "--allowedTools=Read", "--disallowedTools=Write", mode=HEADLESS)
flags("few-tools", CLAUDE, "--tools=Bash,Read", mode=HEADLESS, claims="tools")
flags("restricted", CLAUDE, "--restricted", mode=HEADLESS, claims="hooks permissions", weight=0.3)
flags("bare", CLAUDE, "--bare", mode=HEADLESS, claims="hooks skills", weight=0.3)
flags("safe-mode", CLAUDE, "--safe-mode", mode=HEADLESS, claims="hooks skills agents", weight=0.3)
flags("no-skills", CLAUDE, "--disable-slash-commands", mode=HEADLESS, claims="skills", weight=0.3)
flags("json-events", CODEX, "--json", mode=HEADLESS, claims="exec")
flags("read-only", CODEX, "--sandbox", "read-only", mode=HEADLESS, claims="sandbox exec")
flags(
    "no-sandbox",
    CODEX,
    "--dangerously-bypass-approvals-and-sandbox",
    claims="sandbox permissions exec",
)
flags("never-ask", CODEX, "--ask-for-approval", "never", mode=TERMINAL, claims="permissions")
flags(
    "overrides",
    CODEX,
    "-c",
    'model_reasoning_effort="low"',
    "--enable",
    "hooks",
    "--disable",
    "apps",
    claims="server",
)
flags("trust", CODEX, "--trust", mode=HEADLESS, claims="exec", weight=0.3)
flags("own-server", CODEX, "--no-daemon", "--search", mode=TERMINAL, claims="server")
flags("thread-source", CODEX, "--thread-source", "automation", mode=HEADLESS, claims="exec")


@scenario(OPTION, CLAUDE, claims="session")
def chosen_id(run):
    run.flags += ["--session-id", str(uuid.UUID(int=run.random.getrandbits(128), version=4))]


@scenario(OPTION, CLAUDE, HEADLESS, claims="permissions")
def skip_permissions(run):
    run.agent.env["IS_SANDBOX"] = "1"  # It is one, in which the user is root.
    run.flags += ["--allow-dangerously-skip-permissions", "--dangerously-skip-permissions"]


@scenario(OPTION, claims="session exec sandbox", weight=0.5)
def worktree(run):
    run.flags += ["--worktree=side"] if run.claude else ["--worktree"]


@scenario(OPTION, CODEX, claims="session exec")
def other_directory(run):
    directory = run.write("inner/README", "A line.\n").parent
    run.flags += ["--cd", str(directory), "--add-dir", str(run.world.cwd)]


@scenario(OPTION, CODEX, TERMINAL, claims="server session", weight=5)
def shared_server(run):
    """Codex's default. Which terminal shows which thread cannot be seen, so the id is used."""
    run.agent.settings["features"]["daemon_auto_start"] = True
    run.has_past = True


@scenario(OPTION, claims="hooks", weight=2)
def slow_hooks(run):
    for event in ("UserPromptSubmit", "PreToolUse", "SubagentStop", "Stop"):
        run.hook(event, f"touch ~/ran; sleep {run.random.choice([0.1, 1])}")
    run.proofs["the hooks"] = (run.world.home / "ran").exists


@scenario(OPTION, mode=HEADLESS, claims="START END session exec", weight=0)
def unrecorded(run):
    run.flags.append("--no-session-persistence" if run.claude else "--ephemeral")
    run.is_unrecorded = True


@scenario(OPTION, CLAUDE, HEADLESS, claims="mcp hooks")
def loaded_by_flags(run):
    stop = {"Stop": [{"hooks": [{"type": "command", "command": "sleep 0.5; echo >> ~/ran"}]}]}
    run.write("~/plugin/.claude-plugin/plugin.json", json.dumps({"name": "demo"}))
    plugin = run.write("~/plugin/hooks/hooks.json", json.dumps({"hooks": stop})).parents[1]
    run.flags += [f"--plugin-dir={plugin}", f"--add-dir={plugin}", "--setting-sources=user"]
    run.flags += ["--settings", json.dumps({"hooks": stop}), "--strict-mcp-config"]
    run.flags.append('--mcp-config={"mcpServers": {}}')
    run.proofs["the hooks"] = (run.world.home / "ran").exists


@scenario(OPTION, CODEX_OTHER, claims="exec server")
def profile(run):
    run.write("~/.codex/quick.config.toml", 'model_reasoning_effort = "low"\n')
    run.flags += ["--profile", "quick", "--model", "another-scripted-model"]
    run.must_reach_model("another-scripted-model")


@scenario(OPTION, CODEX, HEADLESS, claims="exec mcp hooks session")
def no_user_config(run):
    run.flags += ["--ignore-user-config", "--ignore-rules"]
    for key, value in run.agent.settings.items():
        run.flags += ["-c", f"{key}={toml(value)}"]


@scenario(OPTION, CODEX, HEADLESS, claims="exec")
def image(run):
    path = run.world.cwd / "pixel.png"
    path.write_bytes(PIXEL)
    run.flags.append(f"--image={path}")
    run.main.nested_tool("view_image", path=str(path))
    run.must_reach_model("input_image")
