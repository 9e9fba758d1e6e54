"""The reasons for which a text of a transcript is not indexed."""

import re

#: By reason, the places of such texts. `index.strings` says how a place is spelt.
_PLACES = {
    "It is the model's reasoning": (
        r"\.(thinking|reasoningText|thoughts\.\w+)$",
        r"<(reasoning|agent_reasoning|Reasoning|thought)>",
    ),
    "It is the harness's instructions, or its list of tools and skills": (
        r"^<api-request-shape>",
        r"<(prompt_snapshot|remote_session_change|skill_listing|\w+_delta|\w+_reminder)>",
        r"<world_state>|_instructions(\.text)?$|instruction_blob",
        r"(\.message|\.systemMessage|\.data|[mM]essages)<system>",
    ),
    "It is a setting, or says where and when the agent ran": (
        r"<attachment>\.attachment<(environment|model)>",
        r"<turn_context>\.payload\.summary$",
        r"<scheduled_task_fire>\.cron$",
        r"<hook_\w+>.*\.command$|\.hookInfos\.command$",
    ),
    "It is a copy of a request or of another field": (
        r"^<api-request-blob>|<model\.\w+>",
        r"^<attachment>\.rendered\.|^<last-prompt>|<verified_answer>",
        r"^<user>\.toolUseResult|^<user>\.origin\.name$",
        r"\.detailedContent$",
        r"<FileChange>\.(stdout|changes\..*\.unified_diff)$",
    ),
    "It is in the queue, and is written again if the model is given it": (r"^<queue-operation>",),
    "It is for the screen, and the model does not see it": (
        r"<goal_status>\.reason$|^<user>\.toolResultRemedy\.",
        r"^<system><(informational|compact_boundary|model_fallback|scheduled_task_fire)>\.content$",
        r"\.(hookErrors|toolTitle|displayName|toolCalls\.description)$",
        r"<session\.info>|^<info>\.content$|<permission\.completed>",
    ),
    "It is a request's error, which a wait gives as the turn's failure": (
        r"\.apiErrorParams\.|<api_error>|<error>|<session\.error>|\.errorMessage$",
        r"(<task_complete>|<turn_ended>|\.info<assistant>|\.data<assistant>|\.data)\.error\b",
    ),
    "It is a title that has been replaced, or that is another session's": (
        r"^<(agent-name|ai-title|summary)>|\.thread_name$|<session\.\w+\.1>\.data\.info\.title$",
    ),
}
#: By reason, how such texts begin.
_STARTS = {
    "The recorder has taken the vendor's words out": (
        r".*\[(built-in text omitted|system text removed)\]\"?$",
        r"\[REDACTED\]$",
    ),
    "It is the harness's instructions": (
        r"<(local-command-caveat|environment_context|user_info|command_sessions)>",
        r"<(\w+[_ ]instructions|multi_agent_\w+|collaboration_mode)>",
        r"Caveat: The messages below|\[Your previous response had no visible output",
        r"You are a subagent spawned by another session\.$",
    ),
    "It is a copy, for a reviewer or from one, of what is indexed elsewhere": (
        r"<user_action>|The following is the Codex agent history|The Codex agent has requested",
        r">>> |\[\d+\] (tool |Retained source)|Host: Retained source",
    ),
    "It is a memory file, which is indexed as one": (r"# AGENTS\.md instructions for ",),
    "It is the harness's fixed wording for something that happened": (
        r"\[Request interrupted by user|\[Operation Cancelled\]|No response requested\.$",
        r"\[The previous response was interrupted|Got it\. Thanks for the additional context!$",
        r"User set (the goal|goal status): |## My request for Codex:$|The user changed setting ",
        r"\w+ is (analyzing your codebase|running)…$|Another Claude session sent a message:$",
    ),
    "It is a request's error, which a wait gives as the turn's failure": (r"API Error: ",),
    "It is the framing of a peer's message, which only a model is shown": (
        r"\[ccwatch message msg_\w+\] .*$|--- (begin|end) [0-9a-f]{16} ---$",
        r"This came from another Claude session .*$",
    ),
    "It is the time of a prompt": (r"The current local time is: |\w+day, \w{3} \d+, \d{4}, ",),
    "It is a local command with no arguments": (
        r"\s*<command-name>/\w+<[\s\S]*<command-args></command-args>$",
    ),
}
#: What only a recording's story shows to be left out rightly, by the start of its name.
ONLY_HERE = {
    # A fork's copy of its parent's turn.
    "budget_of_a_fork": ("One [[sh echo 1]] [[say x]]", "echo 1", "Run a command", "1", "x"),
    # The harness's own request, which only fills a cache.
    "v2.0.77-": ("Warmup", "Nothing further."),
    # The model's summary, which the recorder has cut out of the compaction.
    "compact": ("Nothing further.",),
}
_TEXT_KEYS = ("text", "content", "message", "prompt", "stdout", "stderr", "output", "summary")


def _compiled(table):
    return {
        reason: re.compile("|".join(f"(?:{x})" for x in each)) for reason, each in table.items()
    }


_BY_PLACE, _BY_START = _compiled(_PLACES), _compiled(_STARTS)


def reason_for(place, text):
    if len(text.split()) < 2 and place.rpartition(".")[2] not in _TEXT_KEYS:
        return "It is an id, a path, a time or the name of a state"
    by_place = (reason for reason, pattern in _BY_PLACE.items() if pattern.search(place))
    by_start = (reason for reason, pattern in _BY_START.items() if pattern.match(text))
    return next(by_place, None) or next(by_start, None)
