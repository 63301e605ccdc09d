"""Path patterns, the tables for pull requests, and the comparison of two policies."""

from datetime import date
from pathlib import Path

import pytest

from bot.errors import BadInput
from bot.policy.globs import selects
from bot.policy.load import load_policy
from bot.pulls.compare import compare
from bot.pulls.review_checks import change_check
from tests.support.candidates import VERIFIED
from tests.support.examples import blocks
from tests.support.policies import POLICY, adding, changed
from tests.support.pulls import PRESUBMIT

THEROCK = Path(__file__).parents[2] / "config/therock.toml"


@pytest.mark.parametrize(
    ("patterns", "yes", "no"),
    [
        ("*", "README.md", "docs/a.md"),
        ("**", "a/b/.c", None),
        ("*.jsx?", "page.js", "page.jsxx"),
        ("**.js", "src/js/app.js", "app.json"),
        ("docs/*", "docs/a.md", "docs/a/b.md"),
        ("docs/**", "docs/a/b\nc.md", "docs"),
        ("docs/**/*.md", "docs/a.md", "docs.md"),
        ("**/README.md", "README.md", "NOT_README.md"),
        ("**/*src/**", "a/my-src/b/c.js", "a/src.js"),
        ("v[12].[0-9]+.txt", "v1.10.txt", "v3.1.txt"),
        ("c\\+\\+/(a)", "c++/(a)", "cc/a"),
        ("*.md !README.md", "a.md", "README.md"),
        ("*.md !README.md README*", "README.md", "a.txt"),
    ],
)
def test_path_patterns_match_as_in_github_workflows(patterns, yes, no):
    assert selects(patterns.split(), yes)
    assert no is None or not selects(patterns.split(), no)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"build/**"', '"build/"', "matches no file"),
        ('"build/**"', '"/build/**"', "matches no file"),
        ('"build/**"', '"[z-a]"', "not a path pattern"),
        ('"build/**"', '"!docs/**"', "nothing matches"),
        ('"presubmit.yml"', '"build.yml"', "release channel 'nightly' uses build.yml too"),
        ("[variables]", '[commands]\nbuild = "read"\n[variables]', "unknown value 'read'"),
        ("[variables]", '[commands]\ntrusted = ["me"]\n[variables]', "unknown key"),
        ("[variables]", '[readiness]\nforbidden_files = [""]\n[variables]', "matches no file"),
    ],
)
def test_a_setting_that_would_do_harm_or_nothing_is_refused(old, new, message):
    with pytest.raises(BadInput, match=message):
        load_policy(changed(old, new, PRESUBMIT))


def review(old, new, policy=PRESUBMIT):
    view = change_check(compare(load_policy(policy), load_policy(changed(old, new, policy))))
    return "\n\n".join([view.title, view.summary, view.text])


def test_the_review_shows_a_family_being_enabled_for_one_ref(snapshot):
    rule = '[[exclude]]\nrefs = ["release/2.12"]\nfamilies = ["gfx125X-dcgpu"]\n'
    assert review(rule, "", THEROCK.read_text() + rule) == snapshot


def test_the_review_highlights_a_new_bypass(snapshot):
    bypass = 'runners = { linux = "" }\nbypass_tests_for_releases = true'
    assert review('runners = { linux = "linux-gfx1151" }', bypass) == snapshot


def test_a_change_of_trust_is_listed_though_no_target_changes(snapshot):
    assert review('["releaser[bot]"]', '["releaser[bot]", "@me|x"]') == snapshot


def test_a_matrix_too_large_to_review_is_refused():
    pythons, refs = [f"3.{n}" for n in range(100)], [f"r{n}" for n in range(190)]
    text = changed('["3.12"]\nrefs = ["nightly"]', f"{pythons}\nrefs = {refs}", PRESUBMIT)
    text += "".join(f'[[exclude]]\nrefs = ["x{n}"]\n' for n in range(3))
    with pytest.raises(BadInput, match="too large to review"):
        compare(None, load_policy(text))


def test_a_removed_channel_loses_its_targets_and_minutes():
    last = PRESUBMIT[PRESUBMIT.index("[channels.costly]") :]
    assert review(last, "").startswith("1 target lost, -50 runner minutes\n")


@pytest.mark.parametrize(
    ("was", "now", "said"),
    [(120, 12, "12 days, not 120."), (None, 1, "1 day, which"), (12, 120, ""), (12, None, "")],
)
def test_the_review_warns_when_releases_will_be_deleted_sooner(was, now, said):
    def keeping(days):
        return load_policy(adding("channels.nightly", f"release_days = {days}") if days else POLICY)

    view = change_check(compare(keeping(was), keeping(now)))

    assert view.title == ("Shorter retention in 1 channel" if said else "No target changes")
    assert (f"`nightly` deletes releases after {said}" in view.summary) == bool(said)


def test_the_review_shows_that_pages_are_turned_off():
    after = load_policy(adding("channels.nightly", "pages = false"))

    settings = compare(load_policy(POLICY), after).settings

    assert settings == {"channels.nightly.pages": ("true", "false")}


BYPASS = '[[bypass]]\npython = ["3.12"]\nreason = "One Python is tested"\nuntil = 2026-09-01\n'


def review_of(before, after, *facts):
    return change_check(compare(load_policy(before), load_policy(after), *facts))


def test_a_bypass_is_shown_with_its_end_its_reason_and_its_whole_cells():
    view = review_of(POLICY, POLICY + BYPASS)

    assert view.title == "1 new bypass"
    assert "Every target may ship untested on linux; Python 3.12 until 2026-09-01:" in view.summary
    assert "whole cells: `nightly: linux py3.12 release/{version}`" in view.summary
    assert ": One Python is tested" in view.summary


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("2026-09-01", "2026-09-02", True),
        ("until = 2026-09-01", "", True),
        ('["3.12"]', '["3.12", "3.13"]', True),
        ('python = ["3.12"]', 'families = ["gfx94X"]', True),
        ("2026-09-01", "2026-08-31", False),
        ("reason", 'families = ["gfx94X"]\nreason', False),
        ("One Python", "Just one Python", False),
    ],
)
def test_only_a_wider_or_longer_bypass_is_reported_as_new(old, new, shown):
    view = review_of(POLICY + BYPASS, POLICY + BYPASS.replace(old, new))
    assert ("New bypasses" in view.summary) == shown


def test_a_familys_bypass_is_a_changed_setting_but_a_bypass_entry_is_a_new_bypass():
    after = adding("families.gfx1151", "bypass_tests_for_releases = true")
    settings = compare(load_policy(POLICY), load_policy(after)).settings
    assert list(settings) == ["families.gfx1151.bypass_tests_for_releases"]

    entry = '[[bypass]]\nfamilies = ["gfx1151"]\nreason = "Dead pool"'
    assert review_of(after, after + entry).title == "1 new bypass"


def test_only_a_new_entry_of_ignore_jobs_is_shown():
    before = adding("workflows.linux", 'ignore_jobs = ["docs"]')
    view = review_of(before, before.replace('"docs"', '"docs", "*"'))
    assert (view.title, "like `*` failed" in view.summary) == ("1 newly ignored job", True)


def test_limiting_the_suite_to_one_python_is_shown_as_a_looser_check():
    before = changed('suite_python = "3.12"', "", VERIFIED)
    view = review_of(before, VERIFIED)
    assert view.title == "Looser checks in 1 channel"
    assert "`verified` runs its suite on Python `3.12` alone" in view.summary
    assert review_of(VERIFIED, before).title == review_of(VERIFIED, VERIFIED).title


FINAL = """
[channels.final]
rewrites = "stable"
observe = ["workflow_dispatch"]
workflows = ["final"]
python = ["3.12"]
refs = ["release/2.14"]
families = ["gfx94X", "gfx1151"]
staging = "s3://acme-wheels/staging/"
release = "s3://acme-wheels/final/"

[workflows.final]
file = "final.yml"
platform = "linux"
packages = ["torch"]
owns = ["amd-torch-device-*"]
device_extra = "device-{device}"
"""


@pytest.mark.parametrize("now", ["", 'rewrites = "nightly"'])
def test_changing_or_removing_rewrites_is_shown(now):
    before = "\n".join([POLICY, blocks("onward.md", "toml")[0], FINAL])
    view = review_of(before, changed('rewrites = "stable"', now, before))
    assert "`final` no longer needs a release of `stable`" in view.summary


def test_a_cell_that_can_no_longer_pass_is_shown_once():
    after = changed("bypass_tests_for_releases = true", "", POLICY)
    assert "gfx906 is built, and has neither a test nor" in review_of(POLICY, after).summary
    assert "blocked" not in review_of(after, after).summary


def test_a_channel_that_begins_to_need_evidence_from_a_workflow_without_any_is_shown():
    after = adding("workflows.presubmit", "require_evidence = true", PRESUBMIT)
    day = date(2026, 8, 21)

    assert "`presubmit` left none" in review_of(PRESUBMIT, after, day, ["presubmit"]).summary
    assert "left none" not in review_of(PRESUBMIT, after, day, ["linux"]).summary
