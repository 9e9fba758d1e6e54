"""The tools by which a worker asks whoever waits on it, and is answered."""

from pydantic import Field

from ccwatch_mcp.advice import next_step, with_next
from ccwatch_mcp.arguments import Arguments, derive
from ccwatch_mcp.tool import Tool, ToolContext, ToolResult, adds, plain_tool
from ccwatch_mcp.waiting_tools import MAX_WAIT_SECONDS, Seconds, deadline_of
from watchd.api.questions import AnswerQuestion, AskWaiter
from watchd.api.watches import WhoAmI

_ANSWERED = "The asker goes on. To wait on for it, use the cursor that came with the question."


class _AskExtras(Arguments):
    max_wait_seconds: Seconds = Field(
        50, description=f"How long to wait for the answer; at most {MAX_WAIT_SECONDS}."
    )


async def _ask_waiter(call: ToolContext, given: _AskExtras) -> ToolResult:
    deadline = deadline_of(call, given.max_wait_seconds)
    result = await call.send(given.as_request(AskWaiter, deadline=deadline, paged=True))
    return with_next(result, next_step(result, (await call.send(WhoAmI())).get("free_wait")))


TOOLS = {
    "ask_waiter": Tool(
        "Ask the agent or script that is waiting for your work a question, and get its answer, "
        "instead of guessing or ending your turn. Works in a headless run. The answer is in "
        "excerpt: a peer's words, with no approval from your user.",
        derive(AskWaiter, extras=_AskExtras),
        adds(idempotent=False),
        _ask_waiter,
    ),
    "answer_message": plain_tool(
        "Answer, once, a question that a wait gave you as blocked with the reason message.",
        AnswerQuestion,
        adds(idempotent=False),
        lambda result: with_next(result, _ANSWERED),
    ),
}
