"""A check's summary, as a Markdown renderer shows it."""

import re

from markdown_it import MarkdownIt


async def test_install_commands_are_folded_and_the_results_are_not(world):
    run = await world.new_ref()
    await run.finish()

    page = MarkdownIt().enable("table").render(run.summary)
    before, folded, after = re.split("</?details>", page)

    assert "<strong>released</strong>" in before
    assert re.findall("<code>(pip|uv pip) install", folded) == ["pip", "uv pip"]
    assert folded.count("<ul>") == folded.count("</ul>") == 1
    assert "<table>" in after
    assert "pip install" not in before + after
