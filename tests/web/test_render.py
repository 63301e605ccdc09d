import pytest

from handlers.web.dashboard.render import TEMPLATES


@pytest.mark.parametrize(
    ("value", "shown"),
    [(", ", "a, b"), (" and ", "a and b"), (" ", "a b"), ("", "ab"), ("\n<\n", "a &lt; b")],
)
def test_a_template_value_keeps_its_leading_and_trailing_spaces(value, shown):
    assert TEMPLATES.from_string("a{{ value }}b").render(value=value) == shown
