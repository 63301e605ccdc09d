import pytest

from bot.work import keys
from handlers.work import FLOWS

STORED = {
    "sweep:": keys.SweepKey(),
    "deliveries:": keys.DeliveriesKey(),
    "source:a/b": keys.SourceKey("a/b"),
    "release:file:///C:/wheels/": keys.ReleaseKey("file:///C:/wheels/"),
    "repository:a/b": keys.RepositoryKey("a/b"),
    "dispatch:a/b": keys.DispatchKey("a/b"),
    "pulls:a/b": keys.PullsKey("a/b"),
    "cleanup:a/b": keys.CleanupKey("a/b"),
    "channel:a/b:nightly": keys.ChannelKey("a/b", "nightly"),
    "run:a/b:4711": keys.RunKey("a/b", 4711),
    "pick-up:a/b": keys.PickUpKey("a/b"),
    "suite:a/b:0123": keys.SuiteKey("a/b", "0123"),
    "check:a/b:00ff": keys.CheckKey("a/b", "00ff"),
    "commit:a/b:0123": keys.CommitKey("a/b", "0123"),
    "pull:a/b:12": keys.PullKey("a/b", 12),
    "command:a/b:12": keys.CommandKey("a/b", "12"),
    "retry:a/b:00ff": keys.RetryKey("a/b", "00ff"),
    "follow-up:a/b:00ff": keys.FollowUpKey("a/b", "00ff"),
    "known-good:a/b:nightly": keys.KnownGoodKey("a/b", "nightly"),
    "tracking:a/b:nightly": keys.TrackingIssueKey("a/b", "nightly"),
    "staged:a/b:00ff": keys.StagedKey("a/b", "00ff"),
    "news:a/b:nightly": keys.NewsKey("a/b", "nightly"),
    "receiver:chat": keys.ReceiverKey("chat"),
    "signing:a/b": keys.SigningKey("a/b"),
}


@pytest.mark.parametrize(("text", "key"), STORED.items())
def test_a_key_keeps_its_stored_form(text, key):
    assert (str(key), keys.parse_key(text, FLOWS)) == (text, key)


def test_the_stored_key_examples_cover_every_flow():
    assert set(FLOWS) == set(map(type, STORED.values()))


def test_an_unknown_kind_of_key_parses_as_none():
    assert keys.parse_key("novel:a/b", FLOWS) is None
