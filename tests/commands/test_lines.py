import pytest
from hypothesis import given
from hypothesis import strategies as st

from handlers.commands.lines import command_lines


@pytest.mark.parametrize(
    "comment",
    [
        "/wheelgate retry",
        "/WheelGate   retry  ",
        "  /wheelgate\tretry",
        "/wheelgate: retry",
        "\ufeff/wheelgate\u00a0retry",
        "\r\n \r\n/wheelgate retry\r\nThanks!",
        "/wheelgate retry\n---\nSent from my phone",
        "/wheelgate `retry`",
        "/wheelgate retry <!-- once more -->",
    ],
)
def test_a_line_at_the_top_is_a_command(comment):
    assert command_lines(comment) == (["retry"], [])


@pytest.mark.parametrize(
    "above",
    [
        "Flaky again.\r",
        "> It failed\n\n",
        "```\nlog\n```\n",
        "- one\n- two\n",
        "<blockquote>\n\n",
        "[1]: https://example.com\n\n",
        "No.\r\n\r\n-----Original Message-----\r\nFrom: Eve\r\nSubject: Re: Fix\r\n\r\n",
        "Nein.\n\nVon: Eve ***@***.***>\nGesendet: Dienstag, 1. Dezember 2026 09:14\n\n",
        "不行\n\n------------------ 原始邮件 ------------------\n发件人: Eve\n\n",
        "Non.\n-------- Message d'origine --------De : Eve Objet : Re: Fix\n",
        "    On Tuesday, December 1, 2026, Eve <notifications@example.com> wrote:  \n \n",
        "> On 1 Dec 2026, Eve wrote:\n> Please\r\r",
    ],
)
def test_a_command_below_other_text_is_skipped(above):
    assert command_lines(f"{above}/wheelgate retry") == ([], ["retry"])
    assert command_lines(f"/wheelgate help\n{above}/wheelgate retry") == (["help"], ["retry"])


def test_blank_lines_may_stand_between_commands():
    assert command_lines("/wheelgate help\n\n/wheelgate retry") == (["help", "retry"], [])


_LINES = st.lists(st.text("/wheelgate retry`<>-#*[]\\", max_size=20) | st.just("/wheelgate retry"))


@given(st.sampled_from(["", "/wheelgate help", "/wheelgate help `", "/wheelgate a <!--"]), _LINES)
def test_nothing_that_a_mail_program_appends_changes_what_runs(own, appended):
    mail = "\n".join([own, "Eve wrote", *appended])
    assert command_lines(mail)[0] == command_lines(own)[0]


@pytest.mark.parametrize(
    "comment",
    [
        "Try /wheelgate retry",
        "/wheelgates retry",
        "`/wheelgate retry`",
        "Try `this\n/wheelgate retry`",
        "```\n/wheelgate retry\n```",
        "~~~text\n/wheelgate retry",
        "````\n```\n/wheelgate retry\n````",
        "- step\n  ```\n  /wheelgate retry\n  ```",
        "    /wheelgate retry",
        "> /wheelgate retry",
        "> They said:\n/wheelgate retry",
        "<!--\n/wheelgate retry\n-->",
        "Hidden <!--\n/wheelgate retry\n-->",
        "<pre>\n\n/wheelgate retry\n</pre>",
        "# /wheelgate retry",
        "- /wheelgate retry",
        "\\/wheelgate retry",
    ],
)
def test_quoted_or_hidden_text_is_not_a_command(comment):
    assert command_lines(comment) == ([], [])


def test_markdown_emphasis_in_an_argument_is_kept_as_typed():
    assert command_lines("/wheelgate build ref=a/_b_/c") == (["build ref=a/_b_/c"], [])


@given(_LINES)
def test_nothing_inside_a_quote_or_a_fence_is_a_command(lines):
    assert command_lines("\n".join(f"> {line}" for line in lines)) == ([], [])
    assert command_lines("\n".join(["~~~", *lines, "~~~"])) == ([], [])
