"""User-supplied text is escaped in Markdown."""

import re
from html import unescape

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot import markdown as md

PIECES = [*"`*_[]()<>|\\~#-+=!&\n 1.a", "@team", "#12", "<img>", "https://x.example", "&amp;"]
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1).map("".join)
render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render


@given(HOSTILE)
def test_text_renders_as_itself_in_a_table_and_in_a_list(value):
    for pattern, document in (
        (r"<td>(.*)</td>\n<td>end", md.table(["a", "b"], [[md.text(value), "end"]])),
        (r"<li>(.*)</li>", md.bullets([md.text(value)])),
    ):
        [shown] = re.findall(pattern, render(document))
        assert "<" not in shown
        assert unescape(shown).replace("\u200b", "") == md.plain(value)
        assert not re.search(r"@\w|#\d|://", shown)


@given(HOSTILE)
def test_code_stays_in_its_span_and_its_cell(value):
    html = render(md.table(["a", "b"], [[md.code(f"x{value}"), "end"]]))

    assert re.search(r"<td><code>[^<]*</code></td>\n<td>end</td>", html)


def test_only_web_addresses_become_links():
    assert md.link("job", "javascript:alert(1)") == "job"
    assert md.link("job", "https://x.example/a) b") == "[job](https://x.example/a%29%20b)"


def test_a_document_is_cut_by_bytes_between_lines():
    cut = md.fit("`✅✅✅`\n" * 20_000)

    assert 65_000 < len(cut.encode()) <= md.MAX_BYTES
    assert cut.count("`") % 2 == 0
