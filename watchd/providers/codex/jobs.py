"""Which commands and subagents outlive the Codex call that started them."""

import re

from watchd.model import Job, JobKind
from watchd.providers.codex.records import Item
from watchd.providers.decoding import dig
from watchd.providers.turns import Turns
from watchd.tail.records import embedded_json

MARKERS = (b"session ID", b'session_id\\"', b"process_id", b"gent_thread_id", b"agents_states",
           b"<subagent_notification>", b"Process exited")  # fmt: skip

# Only the header counts: what follows "Output:" is the command's own text.
_RUNNING = re.compile(r"(?:(?!Output:).*\n){0,4}?Process running with session ID (\d+)")
_RUNNING_IN_SCRIPT = re.compile(r'^\{"chunk_id":[^\n]{0,200}?"session_id": ?(\d+)', re.MULTILINE)
_EXITED = re.compile(r"(?:(?!Output:).*\n){0,4}?Process exited with code")
_AT_WORK = ("pending_init", "running")


def track_output(turns: Turns, output: str, arguments: object, at: float | None) -> None:
    in_script = '{"chunk_id":' in output and _RUNNING_IN_SCRIPT.search(output)
    if running := _RUNNING.match(output) or in_script:
        turns.begin_job(running[1], Job(JobKind.COMMAND, at))
    elif _EXITED.match(output):
        turns.jobs.pop(str(dig(arguments, "session_id")), None)


def track_item(turns: Turns, item: Item, at: float | None) -> None:
    if item.type == "CommandExecution" and item.process_id and item.status != "in_progress":
        turns.end_job(str(item.process_id))
    elif item.type == "SubAgentActivity" and item.kind == "started":
        turns.begin_job(str(item.agent_thread_id), Job(JobKind.SUBAGENT, at))
    elif item.type == "SubAgentActivity" and item.kind != "interacted":
        turns.end_job(str(item.agent_thread_id))
    elif item.type == "CollabAgentToolCall":
        threads = item.receiver_thread_ids if isinstance(item.receiver_thread_ids, list) else []
        for thread in map(str, threads):
            state = dig(item.agents_states, thread)
            if item.tool in ("spawn_agent", "send_input"):
                turns.jobs.setdefault(thread, Job(JobKind.SUBAGENT, at))
            elif item.tool == "close_agent" or (state and state not in _AT_WORK):
                turns.jobs.pop(thread, None)


def track_notification(turns: Turns, text: str) -> None:
    if found := re.match(r"<subagent_notification>(.*)</subagent_notification>", text, re.DOTALL):
        notice = embedded_json(found[1])
        turns.jobs.pop(str(dig(notice, "agent_path") or dig(notice, "agent_id")), None)
