"""What outlives the Codex call that started it: commands, subagents and a goal."""

import re

from watchd.model import Job, JobKind, ToolCall
from watchd.providers.codex import calls
from watchd.providers.codex.records import ThreadItem
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.turns import Turn, Turns
from watchd.tail.records import embedded_json

MARKERS = (b"session ID", b'session_id\\"', b"process_id", b"gent_thread_id", b"agents_states",
           b"<subagent_notification>", b"Process exited", b"exec_command", b"Script completed",
           b"followup_task", b"task_started", b"task_complete", b"turn_aborted", b"ReviewMode",
           b"_review_mode", b"thread_goal_updated", b"user_goal", b"update_goal",
           b'"goal_objective"', b'"turn_context"', b'"UserMessage"')  # fmt: skip

#: The id of the job that an active goal is. A thread has at most one.
GOAL = "goal"
# An active goal leaves no pause between turns. Its end, as at its budget, may not be on record.
_GOAL_PAUSE_SECONDS = 0.5

# Only the header counts: what follows "Output:" is the command's own text.
_RUNNING = re.compile(r"(?:(?!Output:).*\n){0,4}?Process running with session ID (\d+)")
_RUNNING_IN_SCRIPT = re.compile(r'^\{"chunk_id":[^\n]{0,200}?"session_id": ?(\d+)', re.MULTILINE)
_EXITED = re.compile(r"(?:(?!Output:).*\n){0,4}?Process exited with code")
_AT_WORK = ("pending_init", "running")
_NOTIFICATION = re.compile(r"<subagent_notification>(.*)</subagent_notification>", re.DOTALL)
_GOAL_CLEARED = re.compile(r'<codex_internal_context source="user_goal">\s*User cleared the goal')


class CodexJobs:
    """Keeps ``turns.jobs`` up to date from calls, their output and events."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        #: The commands that have ended since the latest script began.
        self._ended: list[str] = []
        #: For each subagent at work, how many tasks it has yet to report on, and since which turn.
        self._tasks: dict[str, tuple[int, Turn | None]] = {}
        #: The subagents that have reported on some of those. The rest may have joined that task.
        self._in_doubt: set[str] = set()
        self._objective = ""

    def note_call(self, call: ToolCall) -> None:
        if calls.script_of(call):
            self._ended.clear()

    def note_output(self, output: str, call: ToolCall | None, at: float | None) -> None:
        if call and _ends_goal(call, output):
            self._turns.drop_job(GOAL)
        if running := _RUNNING.match(output):
            command = text_of(dig(call and call.input, "cmd"))
            self._turns.begin_job(running[1], Job(JobKind.COMMAND, at, command=command))
        elif _EXITED.match(output):
            self._turns.drop_job(str(dig(call and call.input, "session_id")))
        else:
            self._note_script_output(output, calls.script_of(call), at)

    def _note_script_output(self, output: str, script: str, at: float | None) -> None:
        unfinished = [each for each in calls.commands_in(script) if each not in self._ended]
        named = _RUNNING_IN_SCRIPT.findall(output) if '{"chunk_id":' in output else []
        named = [each for each in named if each not in self._turns.jobs]
        for number, process_id in enumerate(named):
            command = unfinished[number] if len(named) == len(unfinished) else script
            self._turns.begin_job(process_id, Job(JobKind.COMMAND, at, command=command))
        # A script need not print the id of a command that it leaves running.
        if unfinished and not named and output.startswith("Script completed"):
            for command in unfinished if calls.runs_every_command(script) else ():
                if "apply_patch" not in command:  # Codex carries that out with no process.
                    job = Job(JobKind.COMMAND, at, command=command)
                    self._turns.begin_job(_unnamed(command), job)

    def note_item(self, item: ThreadItem, at: float | None) -> None:
        if item.type == "CommandExecution" and item.status != "in_progress":
            self._note_command_end(item)
        elif item.type == "SubAgentActivity":
            self._note_subagent_activity(item, at)
        elif item.type == "CollabAgentToolCall":
            threads = item.receiver_thread_ids if isinstance(item.receiver_thread_ids, list) else []
            for thread in map(str, threads):
                state = dig(item.agents_states, thread)
                if item.tool in ("spawn_agent", "send_input") and item.status != "failed":
                    self._give_task(thread, text_of(item.prompt), at)
                elif item.tool == "close_agent" or (state and state not in _AT_WORK):
                    self._turns.drop_job(thread)

    def note_injected(self, text: str) -> None:
        """A text that Codex gives the model in the user's role."""
        if found := _NOTIFICATION.match(text):
            notice = embedded_json(found[1])
            self._turns.drop_job(str(dig(notice, "agent_path") or dig(notice, "agent_id")))
        elif _GOAL_CLEARED.match(text):
            self._turns.drop_job(GOAL)

    def note_goal(self, goal: object, at: float | None) -> None:
        self._objective = text_of(dig(goal, "objective"))
        if dig(goal, "status") != "active":
            self._turns.drop_job(GOAL)
        elif self._turns.current:  # Otherwise a person has asked for the turn that follows.
            self._pursue_goal(at)

    def note_start(self, trigger: object, at: float | None) -> None:
        last = self._turns.last
        if trigger != "goal" and at and last and at - (last.at or at) > _GOAL_PAUSE_SECONDS:
            self._turns.jobs.pop(GOAL, None)
        self._tasks = {key: each for key, each in self._tasks.items() if key in self._turns.jobs}
        self._in_doubt &= self._tasks.keys()

    def note_objective(self, objective: str, at: float | None) -> None:
        """This is the only sign of a goal that the model has set."""
        self._objective = objective
        self._pursue_goal(at)

    def note_goal_turn(self, turn: Turn, *, follows_turn: bool) -> None:
        unknown = Job(JobKind.WORKFLOW, None) if follows_turn else None
        turn.trigger = self._turns.jobs.get(GOAL, unknown)
        self._pursue_goal(turn.started_at)

    def _pursue_goal(self, at: float | None) -> None:
        self._turns.begin_job(GOAL, Job(JobKind.WORKFLOW, at, self._objective))

    def _note_command_end(self, item: ThreadItem) -> None:
        command, process_id = calls.typed_command(item.command), str(item.process_id)
        self._ended = [*self._ended[-255:], command]
        if process_id not in self._turns.jobs:
            self._turns.drop_job(_unnamed(command))
        if item.process_id:
            self._turns.end_job(process_id)

    def _note_subagent_activity(self, item: ThreadItem, at: float | None) -> None:
        thread, turn = str(item.agent_thread_id), self._turns.current
        call = turn.pending.get(str(item.id)) if turn else None
        began_at, path = call.at if call else at, text_of(item.agent_path)
        if item.kind == "started":
            self._turns.begin_job(thread, Job(JobKind.SUBAGENT, began_at, path))
            self._count_task(thread, 1)
        elif item.kind == "interacted":
            if call and call.name == "followup_task":  # `send_message` sets nothing off.
                self._count_task(thread, self._open_tasks(thread) + 1)
                self._give_task(thread, path, began_at)
        elif item.kind == "completed" and (tasks := self._open_tasks(thread)) > 1:
            self._tasks[thread] = tasks - 1, self._tasks[thread][1]
            self._in_doubt.add(thread)
        else:
            self._turns.end_job(thread)

    def _open_tasks(self, thread: str) -> int:
        tasks, turn = self._tasks.get(thread, (0, None))
        is_stale = thread in self._in_doubt and turn is not self._turns.current
        return tasks if thread in self._turns.jobs and not is_stale else 0

    def _count_task(self, thread: str, tasks: int) -> None:
        self._tasks[thread] = tasks, self._turns.current
        self._in_doubt.discard(thread)
        self._note_subagent(thread)

    def _give_task(self, thread: str, description: str, at: float | None) -> None:
        if not (self._turns.current and self._turns.current.muted):
            self._turns.jobs[thread] = Job(JobKind.SUBAGENT, at, description)
            self._note_subagent(thread)

    def _note_subagent(self, thread: str) -> None:
        if (turn := self._turns.current) and thread not in turn.subagents:
            turn.subagents.append(thread)


def _ends_goal(call: ToolCall, output: str) -> bool:
    """The model can update a goal only to complete, block or pause it."""
    if script := calls.script_of(call):
        updates = "update_goal" in script and output.startswith("Script completed")
        return updates and any(tool.endswith("update_goal") for tool in calls.tools_in(script))
    return call.name.endswith("update_goal") and output.startswith("{")


def _unnamed(command: str) -> str:
    """The id of a command's job, where its process's id is not on record."""
    return f"$ {command}"
