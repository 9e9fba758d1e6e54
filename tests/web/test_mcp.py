"""The SDK's own client against /mcp."""

import json
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from harness import ClaudeActor, CodexActor
from harness.web import Site
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

ERAS = pytest.mark.parametrize("mode", ["auto", "legacy"])


@asynccontextmanager
async def connected(site, mode="auto"):
    async with (
        httpx2.AsyncClient(headers=site.bearer, trust_env=False, timeout=30) as http,
        Client(streamable_http_client(f"{site.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


async def result_of(client, tool, meta=None, **arguments):
    return (await client.call_tool(tool, arguments, meta=meta)).structured_content


@ERAS
async def test_it_reads_and_refuses_to_write(site, warm_box, channel, mode):
    agent = ClaudeActor(warm_box).turn(f"The word is {channel}.")
    async with connected(site, mode) as client:
        tools = (await client.list_tools()).tools
        assert all(tool.annotations.read_only_hint for tool in tools)
        assert {"wait_for_session", "search_sessions"} <= {tool.name for tool in tools}
        found = await result_of(client, "search_sessions", query=channel)
        assert [each["session_id"] for each in found["sessions"]] == [agent.id]
        refusal = await result_of(client, "send_session_signal", channel=channel, body="no")
        assert refusal["error"] == "read_only"
        assert "--allow-mcp-writes" in refusal["message"]
    assert f"#{channel}" not in site.get("/").text


@ERAS
async def test_a_wait_ends_with_its_event_or_with_its_client(site, warm_box, mode):
    agent = ClaudeActor(warm_box).turn()
    async with connected(site, mode) as client:
        armed = await result_of(client, "wait_for_session", session_id=agent.id, until="turn_end")
        cursor = armed["cursor"]
        wait = {"cursor": cursor, "max_wait_seconds": 600}
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "wait_for_session", wait)
            await anyio.to_thread.run_sync(warm_box.await_waits, 1)
            agent.turn("Over HTTP.")
        result = await result_of(client, "wait_for_session", **wait)
        assert [event["excerpt"] for event in result["events"]] == ["Over HTTP."]
    async with connected(site, mode) as client, anyio.create_task_group() as tasks:
        tasks.start_soon(client.call_tool, "wait_for_session", wait | {"cursor": result["cursor"]})
        await anyio.to_thread.run_sync(warm_box.await_waits, 1)
        tasks.cancel_scope.cancel()
    warm_box.await_waits(0)


async def test_writes_can_be_allowed_and_the_caller_is_nobody(warm_box, channel):
    starter, claimed = ClaudeActor(warm_box).turn(), CodexActor(warm_box).turn()
    given = {"CCWATCH_TOKEN": "a-token-of-the-users-own"}
    site = Site(warm_box, "--allow-mcp-writes", env=starter.env | given)
    assert site.token not in site.first_line
    claim = {"threadId": claimed.id, "x-codex-turn-metadata": {"thread_id": claimed.id}}
    async with connected(site) as client:
        await result_of(client, "send_session_signal", claim, channel=channel, body="yes")
        armed = await result_of(client, "wait_for_session", channel=channel, since="start")
        [event] = (await result_of(client, "wait_for_session", cursor=armed["cursor"]))["events"]
        own = await result_of(client, "get_session_messages", claim, session_id="self")
    assert (event["body"], event.get("from_session_id")) == ("yes", None)
    assert own["error"] == "not_found"


def test_a_batch_is_answered_in_one_stream(site):
    headers = {
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": "2025-03-26",
    }
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    pings = [{"jsonrpc": "2.0", "id": number, "method": "ping"} for number in (1, 2)]
    with httpx2.Client(headers=site.bearer | headers, trust_env=False, timeout=30) as http:
        lines = http.post(f"{site.url}/mcp", json=[notice, *pings, notice]).text.splitlines()
        assert [json.loads(x[5:])["id"] for x in lines if x.startswith("data:")] == [1, 2]
        assert http.post(f"{site.url}/mcp", json=[notice, notice]).status_code == 202
