"""The fixed words that agents put around a compaction's summary, which say nothing of a session.

Each was taken from its agent's own program: the versions that the tests pin, and Claude Code
1.0.128 and 2.1.20. The patterns also fit a text whose lines have been joined, or whose end has been
cut off.
"""

import re

_OPENINGS = (
    # Claude Code, whose older versions kept the model's analysis before the summary.
    r"This session is being continued[^.\n]*\.?"
    r"(?:\s*The (?:summary below covers|conversation is summarized)[^.:\n]*[.:])?"
    r"(?:(?:\s*Analysis:.*?|.{0,400}?)\sSummary:)?",
    # Codex.
    r"Another language model started to solve this problem"
    r"(?:.{0,500}?your own analysis:|[^\n]*)",
    # Gemini CLI's model may think aloud first.
    r"<scratchpad>.*?</scratchpad>",
    # pi, when the first turn alone is too long.
    r"No prior history\.",
    # The first heading of the form that Claude Code, pi and OpenCode give for a summary.
    r"(?:1\. |#+ )?\**(?:Summary|Primary Request and Intent)\**:\**",
    r"#+ (?:Goal|Objective|Original Request)\b:?",
)
_OPENING = re.compile(rf"\A(?:\s*(?:{'|'.join(_OPENINGS)}))+", re.DOTALL)
_CLOSING = re.compile(
    r"\s(?:If you need specific details from before compaction|Recent messages are preserved verb"
    r"|(?:Please c|C)ontinue the conversation from where \w+ left).*",
    re.DOTALL,
)
_SPLIT_TURN = re.compile(r"---\s+\*\*Turn Context \(split turn\):\*\*")
#: Gemini CLI and Copilot CLI ask for a summary whose parts are in tags.
_IN_TAGS = re.compile(r"\s*<(?:state_snapshot|overview)>")
_TAG = re.compile(r"</?[a-z_]+>")


def without_boilerplate(summary: str) -> str:
    text = _OPENING.sub("", _SPLIT_TURN.sub("", _CLOSING.sub("", summary)))
    return (_TAG.sub(" ", text) if _IN_TAGS.match(text) else text).strip()
