"""Properties of the gate, on seeded inputs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.gate.judge import judge
from bot.policy.job_names import read_name
from bot.tracking.progress import news
from tests.support.oracle import Oracle
from tests.support.random_runs import RandomRun
from tests.support.runs import gpu


@pytest.mark.parametrize(
    "seeds", [range(500), pytest.param(range(500, 5000), marks=pytest.mark.slow)], ids=str
)
def test_a_run_ships_the_cells_that_the_rules_let_ship(seeds):
    exact = shipping = 0
    for seed in seeds:
        run = RandomRun(seed)
        oracle = Oracle(run)
        must, may = oracle.must_ship(), oracle.may_ship()

        shipments = judge(run.terms, run.facts).shipments

        shipped = {(x.platform, x.python, x.ref) for cells in shipments for x in cells}
        assert must <= shipped <= may, f"seed {seed}"
        exact, shipping = exact + (must == may), shipping + bool(must)
    assert exact > 0.9 * len(seeds)
    assert shipping > 0.25 * len(seeds)


@given(st.lists(st.sampled_from(["queued", "in_progress", "failure"]), min_size=1))
def test_job_events_in_any_order_give_the_most_advanced_state(states):
    told = [gpu("gfx94X", state, id=1) for state in states]
    furthest = max(states, key=["queued", "in_progress", "failure"].index)

    assert news([], told) == [gpu("gfx94X", furthest, id=1)]
    assert news(news([], told), told) == []


@given(st.text("abc/-.1", min_size=1, max_size=150), st.text("ab |", min_size=1, max_size=150))
def test_a_cut_name_is_never_read_as_another_value(ref, runner):
    name = f"Test {ref} on {runner} for gfx94X"
    name = name if len(name) <= 100 else name[:97] + "..."

    reading = read_name("Test {ref} on {runner} for {family}", name)

    for key, value in {"ref": ref, "family": "gfx94X"}.items():
        assert reading.whole.get(key, value) == value
        assert value.startswith(reading.starts.get(key, ""))
