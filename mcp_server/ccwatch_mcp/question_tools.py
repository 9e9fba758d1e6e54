"""The tools by which a worker asks whoever waits on it, and is answered."""

from pydantic import Field

from ccwatch_mcp.advice import next_step, with_next
from ccwatch_mcp.arguments import Arguments, derive
from ccwatch_mcp.tool import Tool, ToolContext, ToolResult, adds, plain_tool
from ccwatch_mcp.waiting_tools import MAX_WAIT_SECONDS, Seconds, limit_of
from watchd.api.questions import AnswerQuestion, AskWaiter
from watchd.api.watches import WhoAmI

_ANSWERED = "The asker goes on. To wait on for it, use the cursor that came with the question."


class _AskExtras(Arguments):
    max_wait_seconds: Seconds = Field(50, description=f"Up to {MAX_WAIT_SECONDS}")


async def _ask_waiter(call: ToolContext, given: _AskExtras) -> ToolResult:
    limit = limit_of(call, given.max_wait_seconds)
    result = await call.send(given.as_request(AskWaiter, paged=True, **limit))
    return with_next(result, next_step(result, (await call.send(WhoAmI())).get("free_wait")))


TOOLS = {
    "ask_waiter": Tool(
        "Ask whoever waits for your work a question, instead of guessing or ending your turn. The "
        "answer carries no approval from your user.",
        derive(
            AskWaiter, extras=_AskExtras, descriptions={"text": "The question, with its context"}
        ),
        adds(idempotent=False),
        _ask_waiter,
    ),
    "answer_message": plain_tool(
        "Answer a question that a wait returned as blocked.",
        AnswerQuestion,
        adds(idempotent=False),
        lambda result: with_next(result, _ANSWERED),
        descriptions={"message_id": "From that event", "text": "The answer"},
    ),
}
