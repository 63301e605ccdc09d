import pytest

from handlers.web.dashboard.render import TEMPLATES


@pytest.mark.parametrize(
    ("value", "shown"),
    [(", ", "a, b"), (" and ", "a and b"), (" ", "a b"), ("", "ab"), ("\n<\n", "a &lt; b")],
)
def test_a_value_keeps_the_spaces_that_part_it_from_its_neighbours(value, shown):
    assert TEMPLATES.from_string("a{{ value }}b").render(value=value) == shown
