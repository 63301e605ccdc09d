import pytest

from bot.doctor.access import EVENTS, PERMISSIONS, Grant, access_findings, delivery_findings

LEVELS = {name: need.level for name, need in PERMISSIONS.items()}
FULL = Grant(permissions=LEVELS, events=EVENTS, html_url="http://127.0.0.1/installation")


def found(installation, *, shadow=False):
    return [(each.level, each.code) for each in access_findings(FULL, installation, shadow=shadow)]


def test_the_permissions_from_setup_suffice_even_without_check_event_subscriptions():
    assert found(FULL) == found(FULL.replace(events=EVENTS[2:])) == []


def test_a_permission_that_the_installation_has_not_accepted_says_where_to_accept_it():
    behind = FULL.replace(permissions=LEVELS | {"actions": "read"})
    [finding] = access_findings(FULL, behind, shadow=False)
    assert (finding.level, FULL.html_url in finding.remedy) == ("error", True)
    [finding] = access_findings(behind, behind, shadow=True)
    assert (finding.level, "Grant it" in finding.remedy) == ("warning", True)


def test_merge_queues_are_optional_and_further_permissions_are_noticed():
    levels = {name: level for name, level in LEVELS.items() if name != "merge_queues"}
    assert found(FULL.replace(permissions=levels | {"contents": "write"})) == [
        ("warning", "permission_missing"),
        ("warning", "permission_unused"),
    ]


def test_an_app_without_the_events_of_reviews_is_warned_and_told_what_to_add():
    old = FULL.replace(events=tuple(event for event in EVENTS if "review" not in event))
    body, inline = access_findings(old, old, shadow=False)
    assert (body.level, inline.level) == ("warning", "warning")
    assert "event pull_request_review. A command in a review's body" in body.message
    assert "event pull_request_review_comment." in inline.message
    assert "Subscribe to it under 'Permissions & events'" in body.remedy


def test_a_suspended_installation_is_an_error():
    assert found(FULL.replace(suspended_at="2026-08-21T00:00:00Z")) == [("error", "suspended")]


@pytest.mark.parametrize(("status", "word"), [(0, "serve"), (404, "/webhook"), (401, "SECRET")])
def test_a_failing_webhook_is_explained(status, word):
    [finding] = delivery_findings(status)
    assert word in finding.remedy
    assert [*delivery_findings(202), *delivery_findings(None)] == []
