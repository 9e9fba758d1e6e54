"""The Reader in Chromium: what it says has happened, and how it keeps the reader's place."""

import re

import pytest
from harness import ClaudeActor, CodexActor
from harness.recordings import install
from playwright.sync_api import expect

AGENTS = ("claude", "codex")
#: Whether that whole word is marked, and is what the window shows at its place.
SEES_WORD = """(word) => [...CSS.highlights.get("words")].some((range) => {
    const { x, y, width, height } = range.getBoundingClientRect();
    const shown = document.elementFromPoint(x + width / 2, y + height / 2);
    const isWhole = !/\\w/.test(range.endContainer.data[range.endOffset] ?? "");
    return `${range}` === word && isWhole && shown === range.startContainer.parentElement;
})"""


@pytest.fixture
def read(site, warm_box, page):
    """Opens a recording's last session that is no subagent, with its tool calls unfolded."""

    def read(name):
        session_id = install(warm_box, name)
        page.goto(site.link(f"/sessions/{session_id}"))
        for summary in page.locator("summary").all():
            summary.click()
        return session_id

    return read


def speakers(page):
    return page.locator("article > .meta > b")


def write_turns(agent, numbers):
    with agent.draft() as whole:
        for number in numbers:
            agent.prompt(f"Question {number}.")
            agent.result(agent.call("make"), f"Made {number}.")
            agent.finish(f"Answer {number}.")
    agent.append(bytes(whole))


@pytest.mark.parametrize("agent", AGENTS)
def test_an_edit_is_a_diff_a_failed_call_is_marked_and_a_peer_is_named(read, page, agent):
    read(f"reader/{agent}_edit")
    expect(page.locator(".diff > p")).to_have_text(re.compile(r"pay\.py \+1 \u22121"))
    expect(page.locator(".diff del")).to_have_text("key = uuid4()")
    expect(page.locator(".diff ins .c1")).to_have_text("# The same for every attempt.")
    colours = page.locator(".diff pre > *").evaluate_all(
        "(lines) => lines.map((line) => getComputedStyle(line).backgroundColor)"
    )
    assert len(set(colours[-4:])) == 3
    expect(page.locator(".call .code .nb", has_text="echo")).to_be_visible()
    expect(page.locator("summary .flag")).to_have_text("1 failed")
    expect(page.locator(".step.failed")).to_have_text(
        re.compile(r"failed\s+ls missing.txt.*No such file", re.DOTALL)
    )
    expect(speakers(page)).to_have_text(["You", *[agent.title()] * 2, "Peer", agent.title()])


def test_results_stand_under_their_calls_as_they_come(read, site, warm_box, page):
    read("codex/code-mode")  # A message was written between this call and its result.
    expect(page.locator(".step", has_text="send_message_to_user")).to_contain_text("accepted")

    agent = ClaudeActor(warm_box)
    agent.prompt("Both at once.")
    slow, quick = agent.call("slow"), agent.call("quick")
    agent.result(quick, "Quick is done.")
    agent.say("Still waiting.")
    page.goto(site.link(f"/sessions/{agent.id}"))
    page.get_by_text("2 tool calls").click()
    agent.result(slow, "Slow is done.")
    expect(page.locator(".step")).to_have_text(
        ["Bash slow Slow is done.", "Bash quick Quick is done."]
    )
    expect(page.get_by_text("Slow is done.")).to_be_visible()


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("api-error", "The turn failed"),
        ("refusal", "The model refused"),
        ("interrupt-tool", "The turn was interrupted"),
    ],
)
def test_a_turn_that_did_not_complete_says_so(read, page, agent, name, label):
    read(f"{agent}/{name}")
    expect(page.locator(".outcome b")).to_have_text(label)
    if name == "api-error":
        expect(page.locator(".outcome .body")).to_contain_text("Scripted failure.")
    page.locator(".outcome .meta a").click()
    expect(page.locator(".found b")).to_have_text(label)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_rewound_turn_is_marked(read, page, agent):
    read(f"{agent}/rewind")
    taken_back = page.locator("article", has=page.get_by_text("rewound", exact=True))
    expect(taken_back).to_contain_text(["And for metrics?", "Metrics are on port 9090."])
    expect(taken_back).to_have_count(2)
    expect(page.locator("article")).to_have_count(6)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_fork_leads_to_its_origin(read, page, agent):
    read(f"{agent}/fork")
    expect(page.get_by_text("Metrics are on port 9090.", exact=True)).to_be_visible()
    page.get_by_role("link", name="an earlier session").click()
    expect(page.locator(".prose")).to_have_text(["We use port 8080."])
    expect(page.locator("#origin")).to_have_count(0)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_parent_and_its_subagent_lead_to_each_other(read, page, agent):
    read(f"{agent}/subagent")
    notification = page.locator(".system .body")
    expect(notification).to_contain_text("There are three files.")
    assert not set("<{") & set(notification.inner_text())
    listed = page.locator("#related li a").get_attribute("href")
    page.get_by_role("link", name="Open the subagent").click()
    expect(speakers(page)).to_have_text(["Instructions from its parent", *[agent.title()] * 2])
    assert page.url.endswith(listed)
    page.get_by_role("link", name="the session that started it").click()
    expect(page.get_by_text("All counted.", exact=True)).to_be_visible()


def test_code_in_a_prompt_is_code_and_the_rest_is_as_typed(site, warm_box, page):
    agent = CodexActor(warm_box).turn(prompt="Why *this*?\n```python\nimport os\n```\n# Thanks")
    page.goto(site.link(f"/sessions/{agent.id}"))
    expect(page.locator(".user .body")).to_have_text(["Why *this*?", "# Thanks"])
    expect(page.locator(".user pre .kn")).to_have_text("import")


def test_a_saved_session_says_so(read, warm_box, page):
    session_id = read("claude/two-turns")
    expect(page.locator("#saved")).to_have_count(0)
    warm_box.run("bookmark", "save", session_id, "--tag", "ports")
    page.reload()
    expect(page.locator("#saved")).to_have_text("Saved ports")
    page.locator("#saved a").click()
    expect(page).to_have_url(re.compile(f"/saved/{session_id}$"))


def test_a_search_hit_is_brought_into_view_wherever_it_lies(site, warm_box, page):
    def among(count, line):
        filler = "".join(f"the line {number} of a potoroos log\n" for number in range(count))
        return f"{filler}{line}\n{filler}"

    agent = ClaudeActor(warm_box)
    agent.prompt(among(100, "the potoroo"))
    for count in (100, 3000):  # The second lies far beyond where a message is cut.
        agent.result(agent.call(among(count, "the potoroo")), among(count, "the potoroo"))
    agent.finish(f"```js\n{among(100, 'x' * 400 + ' the potoroo')}```")
    write_turns(agent, range(20))
    for query in ("the+potoroo", "the.potoro%2B%5Cb&mode=regex"):
        page.goto(site.link(f"/search?q={query}&session={agent.id}"))
        links = page.locator("a.match").evaluate_all("(all) => all.map((link) => link.href)")
        assert len(links) == 6
        for link in links:
            page.goto(link)
            assert page.evaluate(SEES_WORD, "potoroo"), link


def test_it_goes_on_growing_after_a_rewrite_and_marks_what_is_kept(site, warm_box, page):
    agent = ClaudeActor(warm_box)
    write_turns(agent, range(30))
    page.goto(site.link(f"/sessions/{agent.id}"))
    expect(page.get_by_text("Answer 29.")).to_be_in_viewport()
    agent.path.write_bytes(b"")
    for answer in ("All anew.", "And more."):
        agent.turn(answer)
        expect(page.get_by_text(answer)).to_be_in_viewport()
    lost = "no longer in the transcript"
    expect(page.locator("article", has_text="Answer 29.")).to_contain_text(lost)
    expect(page.locator("article", has_text="All anew.")).not_to_contain_text(lost)


def test_a_reload_and_a_growing_session_keep_the_place(site, warm_box, page):
    agent = CodexActor(warm_box)
    write_turns(agent, range(60))
    page.goto(site.link(f"/sessions/{agent.id}"))
    for first in (40, 25):
        page.get_by_text("Show earlier").click()
        expect(page.get_by_text(f"Answer {first}.")).to_be_attached()
    output = page.get_by_text("Made 30.")
    page.locator("details", has=output).locator("summary").click()
    top = output.bounding_box()["y"]

    write_turns(agent, [60])
    expect(page.get_by_text("Answer 60.")).to_be_attached()
    assert output.bounding_box()["y"] == pytest.approx(top, abs=2)
    page.reload()
    expect(output).to_be_in_viewport()
    assert output.bounding_box()["y"] == pytest.approx(top, abs=2)

    page.get_by_role("link", name="End", exact=True).click()
    expect(page.get_by_text("Answer 60.")).to_be_in_viewport()


def test_a_call_that_failed_with_no_text_is_marked(site, warm_box, page):
    (claude := ClaudeActor(warm_box)).prompt()
    result = {"type": "tool_result", "tool_use_id": claude.call("false"), "is_error": True}
    claude.record("user", message={"role": "user", "content": [result]})
    page.goto(site.link(f"/sessions/{claude.id}"))
    expect(page.locator("details.tools summary")).to_contain_text("1 failed")
