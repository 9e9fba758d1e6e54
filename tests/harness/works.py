"""What either stand-in writes when its work takes more than one turn."""

_COUNTS = {"subagent": "pendingBackgroundAgentCount", "workflow": "pendingWorkflowCount"}


def start_job(agent, kind, job):
    """``job`` is its id, in digits."""
    if agent.provider == "claude":
        outcome = {
            "command": {"backgroundTaskId": job},
            "subagent": {"status": "async_launched", "agentId": job},
            "timer": {"id": job, "humanSchedule": "Once", "recurring": False},
            "workflow": {"status": "async_launched", "taskId": job, "taskType": "local_workflow"},
        }
        agent.result(agent.call(f"start {job}"), "Started.", **outcome[kind])
    elif kind == "command":
        output = f"Process running with session ID {job}\nOutput:\n"
        agent.result(agent.call(f"start {job}"), output)
    else:
        _subagent_activity(agent, "started", job)


def end_job(agent, kind, job):
    """With no turn of its own. Claude Code does that only within a turn."""
    if kind == "timer":
        call = {"type": "tool_use", "id": f"toolu_{job}", "name": "CronDelete", "input": {}}
        agent.record("assistant", message={"content": [call], "stop_reason": "tool_use"})
        agent.result(call["id"], f"Cancelled job {job}.", id=job)
    elif agent.provider == "claude":
        notice = {"type": "queued_command", "commandMode": "task-notification"}
        agent.record("attachment", attachment=notice | {"prompt": _notification(job)})
    elif kind == "command":
        item = {"type": "CommandExecution", "process_id": job, "status": "completed"}
        agent.event("item_completed", item=item)
    else:
        _subagent_activity(agent, "completed", job)


def notify(claude, kind, job):
    """A job's end sets off a turn."""
    if kind == "timer":
        text, origin = "It is time.", {"turnOrigin": "scheduled", "scheduledTaskId": job}
    else:
        text, origin = _notification(job), {"turnOrigin": "task_notification"}
    claude.record("user", message={"role": "user", "content": text}, **origin)


def end_turn(agent, answer, kinds_left):
    if agent.provider == "codex":
        agent.finish(answer)
        return
    kinds = list(kinds_left)
    agent.say(answer, final=True)
    counts = {field: kinds.count(kind) for kind, field in _COUNTS.items() if kind in kinds}
    agent.record("system", subtype="turn_duration", **counts)


def queue(agent, operation):
    """Codex's rollout has no record of its queue."""
    if agent.provider == "claude":
        agent.record("queue-operation", operation=operation)


def _notification(job):
    fields = f"<task-id>{job}</task-id><status>completed</status>"
    return f"<task-notification>{fields}</task-notification>"


def _subagent_activity(codex, kind, job):
    item = {"type": "SubAgentActivity", "kind": kind, "agent_thread_id": job}
    codex.event("item_completed", item=item)
