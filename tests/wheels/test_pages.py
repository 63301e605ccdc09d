from hypothesis import given, settings
from hypothesis import strategies as st

from bot.wheels.pages import Link, parse_page, render_page


def test_a_page_of_another_tool_is_read_as_an_installer_reads_it():
    html = """<BASE href="/files/"><A HREF='rocm-7.1%2Bx.tar.gz?v=1#sha256=AB' data-yanked
        data-requires-python="&gt;=3.9">other text</A><a name="top"></a><a href="http://[">"""
    (link,) = parse_page(html, "http://127.0.0.1/simple/rocm/")
    assert link.href.startswith("http://127.0.0.1/files/rocm-")
    assert (link.name, str(link.version), link.sha256) == ("rocm-7.1+x.tar.gz", "7.1+x", "ab")
    assert (link.yanked, link.requires_python) == ("", ">=3.9")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text())
def test_any_reason_for_a_yank_stays_text(reason):
    link = Link("../a-1.tar.gz").with_yank(reason)
    assert parse_page(render_page(reason, [link])) == [link]
