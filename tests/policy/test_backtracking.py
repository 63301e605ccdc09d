"""Pattern matching stays fast on paths, refs and job names that anyone can choose."""

from bot.policy.globs import selects
from bot.policy.job_names import read_name
from bot.policy.model import Source
from bot.policy.refs import source_has
from bot.stars import matches


def test_pathological_patterns_do_not_cause_catastrophic_backtracking():
    assert not selects(["**/a/" * 20 + "*.bin"], "a/" * 2000)
    assert not source_has(Source(repository="a/b", refs=["*1" * 30 + "{version}b"]), "1" * 255)
    assert not matches("*a" * 30 + "b", "a" * 2000)
    assert not read_name("{any}-" * 20 + "{family}!", "-" * 2000)
    assert not read_name("{runner}-" * 20 + "{family}!", "-" * 96 + "\n...")
