"""Reading users' text files, in any Unicode encoding and with any line endings."""

import json
from pathlib import Path
from unicodedata import normalize

from bot.errors import BadInput

MIB = 1024 * 1024
MAX_JSON_VALUES = 3_000_000


def decode(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with every line ending as LF. No code page is guessed."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
    if "\0" in text:
        raise BadInput(f"{name}: this is not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def fold(text: str) -> str:
    """Normalize to NFKC, which turns wide letters and no-break spaces into plain ones.

    Works in chunks, since normalizing a long run of combining marks takes quadratic time.
    """
    if text.isascii():
        return text
    return "".join(normalize("NFKC", text[at : at + 256]) for at in range(0, len(text), 256))


def check_json_size(data: str | bytes, name: str, limit: int = MAX_JSON_VALUES) -> None:
    """Refuse JSON with too many values to parse safely, as counted by its commas and brackets.

    A parsed value may take a hundred times as much memory as its text.
    """
    marks = map(data.count, ",[{") if isinstance(data, str) else map(data.count, b",[{")
    if sum(marks) > limit:
        raise BadInput(f"{name} has more than the limit of {limit:,} commas and brackets.")


def read_text(path: Path, limit: int = MIB) -> str:
    """Read a user's text file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise BadInput(f"{path} is larger than the limit of {limit // MIB} MiB.")
    return decode(data, str(path))
