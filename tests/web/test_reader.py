"""The Reader in Chromium: what it says has happened, and how it keeps the reader's place."""

import re

import pytest
from harness.recordings import GrowingTranscript, install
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


@pytest.mark.parametrize("agent", AGENTS)
def test_a_long_edit_is_a_diff_of_its_changes_and_of_what_is_sought(read, page, agent):
    read(f"{agent}/long-edit-headless")
    expect(page.locator(".diff > p")).to_have_text(re.compile(r"rates\.py \+2 \u22122"))
    expect(page.locator(".diff ins")).to_contain_text(["rate_5 = None", "rate_284 = bilby"])
    expect(page.locator(".diff i")).to_contain_text(["… 272 unchanged lines"])
    call = page.locator(".call", has=page.locator(".diff"))
    expect(call.get_by_role("link", name="Open the whole text")).to_be_visible()
    address = f"{page.url}?around={call.get_attribute('data-sequence')}"
    for word in ("bilby", "rate_250"):
        page.goto(f"{address}&q={word}")
        expect(page.locator(".diff")).to_contain_text(word)
        assert page.evaluate(SEES_WORD, word)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_peers_message_has_its_sender_and_no_framing(read, site, page, agent):
    session_id = read(f"{agent}/peer-message")
    expect(page.locator(".peer .meta")).to_contain_text("Peer from a person")
    said = "Is the **charge** fixed? --- end --- [[say Yes, it is fixed.]]"
    expect(page.locator(".peer .body")).to_have_text(said)
    page.goto(site.link(f"/search?q=charge&session={session_id}"))
    expect(page.locator("a.match")).to_have_text(f"Peer{said}")


def test_a_result_stands_under_its_call_past_a_message(read, page):
    read("codex/code-mode")
    expect(page.locator(".step", has_text="send_message_to_user")).to_contain_text("accepted")


@pytest.mark.parametrize(
    ("agent", "last_result"), [("claude", '"content":"Slow is done'), ("codex", "Chunk ID")]
)
def test_parallel_results_stand_under_their_calls_as_they_come(
    site, warm_box, page, agent, last_result
):
    """Claude Code writes them as they end, and Codex in the calls' order once all have ended."""
    recording = GrowingTranscript(warm_box, f"{agent}/parallel-calls-headless", last_result)
    page.goto(site.link(f"/sessions/{recording.id}"))
    page.get_by_text("3 tool calls").click()
    steps = page.locator(".step")
    expect(steps.first.locator(".output")).to_have_count(0)
    recording.play()
    expect(steps.locator(".call")).to_contain_text(["sleep 3", "echo Quick", "ls missing"])
    for step, output in enumerate(("Slow is done.", "Quick is done.", "No such file")):
        expect(steps.nth(step).locator(".output")).to_contain_text(output)
    expect(steps.first.locator(".output")).to_be_visible()
    expect(page.locator(".step.failed")).to_contain_text("ls missing")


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
        expect(page.locator(".outcome .body")).to_have_text(
            re.compile(r"^[^{]*Scripted failure\.$")
        )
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
    page.locator("#parent a").click()
    expect(page.get_by_text("All counted.", exact=True)).to_be_visible()


@pytest.mark.parametrize("agent", AGENTS)
def test_code_in_a_prompt_is_code_and_the_rest_is_as_typed(read, page, agent):
    read(f"{agent}/long-texts-headless")
    expect(page.locator(".user .body")).to_contain_text(["Why *this*?", "# The log"])
    expect(page.locator(".user pre .kn")).to_have_text("import")


def test_a_saved_session_says_so(read, warm_box, page):
    session_id = read("claude/two-turns")
    expect(page.locator("#saved")).to_have_count(0)
    warm_box.run("bookmark", "save", session_id, "--tag", "ports")
    page.reload()
    expect(page.locator("#saved")).to_have_text("Saved ports")
    page.locator("#saved a").click()
    expect(page).to_have_url(re.compile(f"/saved/{session_id}$"))


@pytest.mark.parametrize(
    ("agent", "query"), [("claude", "the+potoroo"), ("codex", "the.potoro%2B%5Cb&mode=regex")]
)
def test_a_search_hit_is_brought_into_view_wherever_it_lies(site, warm_box, page, agent, query):
    """In the command and in its output, it lies beyond where a message is cut."""
    session_id = install(warm_box, f"{agent}/long-texts-headless")
    page.goto(site.link(f"/search?q={query}&session={session_id}"))
    links = page.locator("a.match").evaluate_all("(all) => all.map((link) => link.href)")
    assert len(links) == 4
    for link in links:
        page.goto(link)
        assert page.evaluate(SEES_WORD, "potoroo"), link


def test_more_in_this_session_leads_to_every_match(site, warm_box, page):
    install(warm_box, "claude/many-steps-headless")
    page.goto(site.link("/search?q=quoll&provider=claude"))
    page.get_by_role("link", name="More in this session").click()
    links = set()
    for count in (30, 24):
        if links:
            page.locator("[rel=next]").click()
        expect(page.locator("a.match")).to_have_count(count)
        links.update(page.locator("a.match").evaluate_all("(all) => all.map((x) => x.href)"))
    expect(page.locator("[rel=next]")).to_have_count(0)
    assert len(links) == 54


def test_it_goes_on_growing_after_a_rewrite_and_marks_what_is_kept(site, warm_box, page):
    recording = GrowingTranscript(warm_box, "copilot/rewind")
    page.goto(site.link(f"/sessions/{recording.id}"))
    expect(page.get_by_text("It is built.")).to_be_in_viewport()
    for up_to, answer in (("And for metrics", "Still here."), (None, "Metrics are on port 9090.")):
        recording.play(up_to)
        expect(page.get_by_text(answer, exact=True)).to_be_in_viewport()
    lost = page.locator("article", has_text="no longer in the transcript")
    expect(lost).to_contain_text(["Build it.", "Step 0.", "Step 1.", "Step 2.", "It is built."])
    expect(lost).to_have_count(5)
    expect(page.locator("article.rewound")).to_have_count(5)


def test_a_reload_and_a_growing_session_keep_the_place(site, warm_box, page):
    recording = GrowingTranscript(warm_box, "codex/many-steps-headless", "Quoll 17 is next")
    page.goto(site.link(f"/sessions/{recording.id}?limit=10"))
    output = page.get_by_text("Quoll 6 is fed.")
    expect(output).to_have_count(0)
    page.get_by_text("Show earlier").click()
    page.locator("details", has=output).locator("summary").click()
    top = output.bounding_box()["y"]

    recording.play()
    expect(page.get_by_text("All are fed.")).to_be_attached()
    assert output.bounding_box()["y"] == pytest.approx(top, abs=2)
    page.reload()
    expect(output).to_be_in_viewport()
    assert output.bounding_box()["y"] == pytest.approx(top, abs=2)

    page.get_by_role("link", name="End", exact=True).click()
    expect(page.get_by_text("All are fed.")).to_be_in_viewport()


def test_a_call_that_failed_with_no_text_is_marked(read, page):
    read("pi/blank-failure-headless")
    expect(page.locator("details.tools summary")).to_contain_text("1 failed")
