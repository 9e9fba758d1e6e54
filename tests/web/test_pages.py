"""What the pages answer, as far as that needs no browser."""

import pytest
from harness import ClaudeActor


@pytest.mark.parametrize(
    ("path", "status", "advice"),
    [
        ("/?span=never", 400, "Use one of"),
        ("/search?q=a&mode=magic", 400, "Use one of"),
        ("/search?after=soon", 400, "soon"),
        ("/search?offset=-1", 400, "whole number"),
        ("/search?offset=99999999", 400, "offset"),
        ("/search?provider=nobody", 400, "claude"),
        ("/search?q=%22%27%3B--+AND+%ff+zyzzyva", 200, "Nothing was found"),
        ("/sessions/0123456789", 404, "0123456789"),
        pytest.param(f"/sessions/a/messages/{'9' * 5000}", 400, "whole number", id="digits"),
        ("/sessions/%00", 400, "Go back"),
        ("/saved/0123456789", 404, "no bookmark"),
        ("/saved/0123456789/delete", 405, "Check the address"),
        ("/static/1/..%2fapp.py", 404, "Check the address"),
    ],
)
def test_a_bad_address_is_explained(site, path, status, advice):
    reply = site.get(path)
    assert (reply.status, advice in reply.text) == (status, True)
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]


def test_a_long_message_is_cut_and_comes_whole_as_plain_text(site, warm_box):
    text = "<b>long</b> " * 5000 + "the very end"
    path = f"/sessions/{ClaudeActor(warm_box).turn(text).id}"
    page = site.get(path).text
    assert "the very end" not in page
    assert f'href="{path}/messages/2"' in page
    whole = site.get(f"{path}/messages/2")
    assert (whole.text, whole.headers.get_content_type()) == (text, "text/plain")
    assert site.get(f"{path}/messages/9").status == 404
