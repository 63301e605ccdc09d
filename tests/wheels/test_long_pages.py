"""The fast page parser, checked against the general one."""

import random

import pytest
from packaging.version import Version

from bot.wheels.long_pages import Page, VersionFilter
from bot.wheels.pages import Link, parse_page, render_page

ROUNDS = 300
FOLDERS = ["", "", "../", "https://127.0.0.1/a%2Fb/", "//", "/x-1.0-y.whl/", "a:"]
VERSIONS = ["1.0", "1.0.0", "2.1%2Bgpu1", "2.1+gpu1", "1%212.0", "x", "3%2D1", "%31.0", "a%2Fb-1.0"]
ENDS = ["-py3-none-any.whl", "-1-cp312-abi3-linux_x86_64.whl", ".tar.gz", "-.whl", ".zip", "/"]
TAILS = ["", "#sha256=AB", "#sha256=ab", "#a/b-9.tar.gz&amp;\n<&copy", "?a=1&amp;b=/c-2.0.tar.gz"]
ATTRIBUTES = [
    ' data-requires-python="&gt;=3.9"',
    ' data-requires-python=">=3.10"',
    ' data-yanked=""',
    ' data-yanked="&lt;a href=&quot;z-9.tar.gz&quot;&gt; &amp;amp; é\n"',
    ' data-yanked="&copy &notit; &#0; <a href=z-9.tar.gz>"',
    " data-yanked",
    ' href="other-5.tar.gz"',
    " DATA-X='\"'",
]
PLAIN = ["", "<br>\n", "<br/>", "<h1>a &amp b</h1>", "<a href='../'>up</a>", "<!--SERIAL 7-->"]
TRICKY = ["<!--", "-->", "<script>", "</script>", '<base href="/b/">', "<p title='", "'>", "<"]
TRICKY += ["<title>", "</title>", "<textarea>", "<![CDATA[", "]]>", "<a ", '"', "&", "</", "<?x"]


def any_page(chance):
    def anchor():
        name = f"{chance.choice(['a', 'A.b', 'a-b'])}-{chance.choice(VERSIONS)}"
        href = chance.choice(FOLDERS) + name + chance.choice(ENDS) + chance.choice(TAILS)
        more = "".join(chance.choices(ATTRIBUTES, k=chance.choice([0, 0, 1, 2])))
        return f'<a href="{href}"{more}>{name} data-x="text"</a>'

    gaps = PLAIN + TRICKY if chance.random() < 0.4 else PLAIN
    html = "".join(chance.choice(gaps) + anchor() for _ in range(chance.randrange(7)))
    return html[: chance.randrange(len(html) + 1)] if chance.random() < 0.1 else html


@pytest.mark.parametrize("url", ["", "http://127.0.0.1/simple/a/"])
def test_any_page_is_read_as_the_general_parser_reads_it(url, monkeypatch):
    monkeypatch.setattr("bot.wheels.long_pages._CHUNK", 50)
    chance, quick = random.Random(1), 0
    for html in (any_page(chance) for _ in range(ROUNDS)):
        page, links = Page.parse(html.encode(), url), parse_page(html, url)
        quick += any(page.versions)

        assert page.links() == links, html
        for version in map(Version, ["1", "2.1+gpu1", "1!2"]):
            wanted = [x for x in links if x.version and x.version == version]
            assert page.of_versions(VersionFilter(version.__eq__)) == wanted
        for name in {link.name for link in links}:
            assert page.named([name]) == [x for x in links if x.name == name], html
        assert url or page.names() == [link.name for link in links]
    assert ROUNDS / 5 < quick < ROUNDS


def test_any_page_is_edited_as_if_all_its_links_had_been_parsed():
    chance = random.Random(2)
    for html in (any_page(chance) for _ in range(ROUNDS)):
        links = parse_page(html)
        new = [Link(f"../{x.name}#sha256=00") for x in links[:2] if x.version]
        new.append(Link("../a-1.0-py3-none-any.whl"))
        new = {link.name: [link] for link in new}

        written = Page.parse(html.encode()).replaced(new).render("a").decode()

        others, left = [link for link in links if link.name not in new], dict(new)
        whole = [x for old in links for x in ([old] if old in others else left.pop(old.name, []))]
        whole += [link for [link] in left.values()]
        assert parse_page(written) == parse_page(render_page("a", whole)), html


def test_wheelgates_own_pages_use_the_fast_parser_and_round_trip_exactly():
    link = Link("../a-1.0%2Bgpu-py3-none-any.whl#sha256=00", (("data-requires-python", ">=3"),))
    html = render_page("a", [link, Link("a-2.tar.gz").with_yank("It's <bad>")])
    page = Page.parse(html.encode())

    assert page.versions == [b"1.0%2Bgpu", b"2"]
    assert page.render("a") == html.encode()
    assert page.replaced({link.name: [link]}).render("a") == html.encode()


def test_a_page_that_is_not_utf_8_is_written_back_as_utf_8():
    page = Page.parse(b'\xff<a href="a-2.tar.gz" data-yanked="caf\xe9">a-2.tar.gz</a>')

    assert [link.yanked for link in page.links()] == ["caf\ufffd"]
    assert parse_page(page.render("a").decode()) == page.links()
