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
        "Flaky again.\r\n/wheelgate retry\r\nThanks!",
        "Flaky again.\r/wheelgate retry",
        "> It failed\n\n/wheelgate retry",
        "```\nlog\n```\n/wheelgate retry",
        "- one\n- two\n/wheelgate retry",
        "/wheelgate retry\n---\nSent from my phone",
        "/wheelgate `retry`",
        "/wheelgate retry <!-- once more -->",
        "<blockquote>It failed</blockquote>\n\n/wheelgate retry",
    ],
)
def test_a_line_of_the_authors_own_is_a_command(comment):
    assert command_lines(comment) == ["retry"]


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
        "See <code>\n/wheelgate retry\n</code>",
        "<blockquote>\n\n/wheelgate retry\n\n</blockquote>",
        "# /wheelgate retry",
        "- /wheelgate retry",
        "\\/wheelgate retry",
    ],
)
def test_quoted_or_hidden_text_is_none(comment):
    assert command_lines(comment) == []


def test_markdown_leaves_the_arguments_as_typed():
    assert command_lines("/wheelgate build ref=a/_b_/c") == ["build ref=a/_b_/c"]


@given(st.lists(st.text("/wheelgate retry`<>-#*[]\\", max_size=20) | st.just("/wheelgate retry")))
def test_nothing_inside_a_quote_or_a_fence_is_a_command(lines):
    assert command_lines("\n".join(f"> {line}" for line in lines)) == []
    assert command_lines("\n".join(["~~~", *lines, "~~~"])) == []
