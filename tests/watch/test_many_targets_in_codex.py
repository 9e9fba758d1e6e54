"""A result for Codex is small, and the states of many targets must not leave it one event."""

from harness import ClaudeActor

from watchd.util.result_size import CODEX_BYTES
from watchd.util.wire import size_of


def test_a_hundred_ends_come_whole_in_a_few_results(box, engine, codex):
    team = [ClaudeActor(box).turn() for _ in range(100)]
    cursor = engine.arm(*(agent.id for agent in team), until=["turn_end"])
    for agent in team:
        agent.turn()
    env, results = codex.turn().env, []
    while (result := engine.look(cursor, env=env))["status"] == "event":
        results.append(result)
        cursor = result["cursor"]
    ended = [event["session_id"] for each in results for event in each["events"]]
    assert sorted(ended) == sorted(agent.id for agent in team)
    assert len(results) <= 20
    assert max(map(size_of, results)) <= CODEX_BYTES
