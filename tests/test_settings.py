import pytest

from bot.db.connection import parse_url
from bot.errors import BadInput
from bot.settings import Settings


@pytest.mark.parametrize(
    ("name", "value", "use"),
    [
        ("WHEELGATE_PRIVATE_KEY_FILE", "BEGIN RSA PRIVATE KEY hunter2", lambda s: s.private_key),
        ("WHEELGATE_GITHUB_URL", "http://me:hunter2@127.0.0.1", lambda s: s.github_url),
        ("DATABASE_URL", "postgres://me:a@hunter2@127.0.0.1", lambda s: parse_url(s.database_url)),
    ],
)
def test_a_misplaced_secret_is_refused_and_not_repeated(name, value, use):
    with pytest.raises(BadInput, match=name) as refusal:
        use(Settings({name: value}))

    assert "hunter2" not in str(refusal.value)
