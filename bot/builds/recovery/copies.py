"""Backing up a run's database row in a hidden comment in its GitHub check.

GitHub does not report a run's inputs. The copy says what was asked for, by whom and under which
policy, and only the App can write to its checks. It holds no verdict: a run is always read again.
"""

import json
import re
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import Any

from bot import markdown as md
from bot.builds.model import RunRecord
from bot.github.model import CheckView

MAX_BYTES = 20_000
"""The size limit of the hidden comment in one check.

Above it, the rows' retry logs are left out. If it is still too large, the comment is left out.
"""

_COMMENT = re.compile(r"<!-- wheelgate:runs ([\w+/=]+) -->")
_LEFT_OUT = {"other_ids", "state", "error", "run", "verdict", "progress", "diagnoses", "warnings"}


def with_copies(view: CheckView, records: Iterable[RunRecord]) -> CheckView:
    """Prepend to a check's text a hidden copy of each row that has a run."""
    started = [record for record in records if record.run_id]
    for left_out in (_LEFT_OUT, _LEFT_OUT | {"retry_log"}):
        if started and len(comment := _comment(started, left_out)) <= MAX_BYTES:
            return view.replace(text=md.fit(md.paragraphs(comment, view.text)))
    return view


def _comment(records: Sequence[RunRecord], left_out: set[str]) -> str:
    exclude: dict[str, Any] = dict.fromkeys(left_out, True) | {"dispatch": {"inputs"}}
    bodies = [record.model_dump(mode="json", exclude=exclude) for record in records]
    packed = b64encode(zlib.compress(json.dumps(bodies).encode())).decode()
    return f"<!-- wheelgate:runs {packed} -->"


def copies_in(text: str) -> list[RunRecord]:
    """Parse the stored runs backed up in a check's text, giving each the state `running`.

    Returns an empty list if none can be read. Only a comment at the very start counts, since the
    rest of the text quotes job output.
    """
    if (found := _COMMENT.match(text)) is None:
        return []
    try:
        bodies = json.loads(zlib.decompress(b64decode(found[1])))
        return [RunRecord.parse(json.dumps(body | {"state": "running"})) for body in bodies]
    except (ValueError, TypeError, zlib.error):
        return []
