"""The agent's own account of its work. Nothing here reads a transcript or asks ccwatch."""

import json
import re
from dataclasses import dataclass, field

from rig import RigError
from rig.script import CALLS

#: What a turn comes to when this directive ends the model's last reply.
_BAD_ENDS = {"http": "failed", "drop": "failed", "limit": "failed", "refuse": "refused"}
#: What the screen says when an agent gives up after a call, and what the turn comes to. Codex does
#: so at its reviewer's third denial, and Claude Code when compaction frees no room.
_GIVING_UP = {"Conversation interrupted": "interrupted", "Autocompact is thrashing": "failed"}


@dataclass
class Account:
    #: More than one where the agent says only that it did not succeed.
    outcomes: list[str]
    answer: str | None
    #: The work was still going on at this time.
    busy_until: float
    files_changed: list[str]
    #: Where a terminal's last reply has no text, the last that it has shown will do too.
    earlier_text: str | None = None
    #: Where the agent names no answer and its last reply has several texts, all of them will do.
    whole_reply: str | None = None
    #: The tools that were denied, where the agent lists them.
    denied: list[str] | None = None
    #: With `--output-format json`, Claude Code lists only those of its last turn.
    lists_all_denied: bool = True
    hit_limit: bool = False
    questions: int = 0
    #: The kind of job that went on for long enough to give `background`, and whether it ended.
    lasting_job: str | None = None
    ended: bool = True
    is_recorded: bool = True
    is_deleted: bool = False
    #: A session that is closed once its work is over gives `gone` too.
    is_closed_after: bool = False
    #: How many pieces of work the session may have had, this one included.
    works: int = 1
    #: What the account was read from.
    evidence: dict = field(default_factory=dict)


def result_flags(run):
    """What makes a headless run state its result."""
    if run.claude:
        if "--output-format" in run.flags:
            return []
        return ["--output-format", *run.random.choice([["json"], ["stream-json", "--verbose"]])]
    return ["-o", str(run.world.root / "answer")] if "exec" in run.subcommand else []


def of_headless(run):
    root, code = run.world.root, run.process.returncode
    stdout, stderr = (root / "stdout").read_text(), (root / "stderr").read_text()
    if not run.exchanges():
        raise RigError(f"the agent asked nothing of the model: {stdout}{stderr}")
    account = _common(run, {"exit_code": code, "stdout": stdout, "stderr": stderr})
    account.is_recorded = not run.is_unrecorded
    succeeded = code == 0
    if run.claude:
        results = [each for each in _json_lines(stdout) if each.get("type") == "result"]
        last = results[-1] if results else {"is_error": True}
        succeeded = succeeded and not last["is_error"]
        account.answer = last.get("result")
        account.hit_limit = last.get("subtype") in ("error_max_turns", "error_max_budget_usd")
        if results:
            denials = {d["tool_use_id"]: d for r in results for d in r["permission_denials"]}
            account.denied = sorted(each["tool_name"] for each in denials.values())
            account.lists_all_denied = len(results) > last.get("result_index", 0)
    elif run.is_other:
        succeeded = succeeded and not run.cut  # Some exit with 0 on a signal.
        if run.plan.setup == "pi" and "json" in run.flags:  # It then exits with 0 on a failure too.
            ends = [x["message"] for x in _json_lines(stdout) if x["type"] == "message_end"]
            succeeded = succeeded and ends[-1].get("stopReason") == "stop"
        account.answer = _last_text(run.exchanges()[-1:])
        if not account.answer:
            account.earlier_text = _last_text(run.exchanges())
        if succeeded and account.answer not in stdout:
            raise RigError(f"the output lacks the model's last text, {account.answer!r}")
    elif "debug" in run.subcommand:
        account.answer, succeeded = _debug_result(stdout)
    elif "exec" not in run.subcommand:
        account.answer = stdout
    elif (root / "answer").exists():
        account.answer = (root / "answer").read_text()
    if not succeeded:
        account.outcomes = ["interrupted"] if run.cut else ["failed", "refused"]
        account.answer = None
    return account


def _debug_result(stdout):
    """The debug client prints each of the server's messages, with a mark before every line."""
    printed = re.findall(r"^< \{$.*?^< \}$", stdout, re.MULTILINE | re.DOTALL)
    messages = [json.loads(re.sub(r"(?m)^< ", "", each)) for each in printed]
    turn = [m["params"]["turn"] for m in messages if m.get("method") == "turn/completed"][-1]
    return "".join(item["text"] for item in turn["items"][-1:]), turn["status"] == "completed"


def of_terminal(run):
    screen = run.terminal.screen()
    account = _common(run, {"screen": screen.strip()})
    if run.leaves_idle:
        account.outcomes = ["gone"]
        return account
    last = run.exchanges(own=True)[-1]
    if last is run.cut or (run.cut and not run.terminal.alive()):
        account.outcomes = ["interrupted"]
    elif last.reply[-1].verb in CALLS:
        account.outcomes = [outcome for words, outcome in _GIVING_UP.items() if words in screen]
        if not account.outcomes:
            raise RigError("the agent stopped at a call")
    elif last.reply[-1].verb in _BAD_ENDS and not _accepts_cut_reply(run, last):
        account.outcomes = [_BAD_ENDS[last.reply[-1].verb]]
    else:
        account.answer = _last_text([last])
        if not account.answer:
            account.earlier_text = _last_text(run.exchanges(own=True))
        if run.shows_answer and account.answer not in screen:
            raise RigError(f"the screen does not show the model's last text, {account.answer!r}")
    if run.terminal.alive():
        ends = [path.stat().st_mtime for path in run.marks.glob("end*")]
        account.busy_until = max([account.busy_until, *ends])
    account.questions, account.lasting_job = run.questions, run.lasting_job
    account.ended = not run.lasting_job or bool(run.awaited)
    return account


def _accepts_cut_reply(run, exchange):
    """These print a reply that met the output limit as their answer, and exit with 0."""
    return exchange.reply[-1].verb == "limit" and run.plan.setup.startswith(("gemini", "opencode"))


def _last_text(exchanges):
    return "".join([d.arg for each in exchanges for d in each.reply if d.verb == "say"][-1:])


def _common(run, evidence):
    busy_until = max([run.cut_at or 0] + [_needed_until(run, each) for each in run.exchanges()])
    folders = (run.world.cwd, run.world.home)  # Codex keeps its worktrees in the home.
    edited = [path for folder in folders for path in folder.rglob("edited*") if _is_changed(path)]
    files = sorted(map(str, edited))
    account = Account(["completed"], None, busy_until, files, works=run.works, evidence=evidence)
    if run.is_other and run.exchanges():
        account.whole_reply = "".join(d.arg for d in run.exchanges()[-1].reply if d.verb == "say")
    account.is_deleted, account.is_closed_after = run.is_deleted, run.is_closed_after
    return account


def _needed_until(run, exchange):
    """A reply that ends after its agent has been stopped reaches nobody."""
    is_subagents = run.scripts[exchange.name].depth > 0
    may_be_stopped = run.cut or (is_subagents and (run.headless or run.abandons_replies))
    return exchange.started if may_be_stopped else exchange.closing or exchange.started


def _is_changed(path):
    return "Changed" in path.read_text()


def _json_lines(text):
    for line in text.splitlines():
        value = json.loads(line) if line.startswith(("{", "[")) else []
        yield from value if isinstance(value, list) else [value]
