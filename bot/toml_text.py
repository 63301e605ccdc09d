"""Writing TOML values, in a form that is also safe to copy from Markdown."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import date

Value = str | float | date | Sequence["Value"] | Mapping[str, "Value"]


def toml_line(key: str, value: Value) -> str:
    return f"{toml_key(key)} = {toml_value(value)}"


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml_value(name)


def toml_value(value: Value) -> str:
    if isinstance(value, int | float | date):
        return value.isoformat() if isinstance(value, date) else json.dumps(value)
    if isinstance(value, Mapping):
        return f"{{ {', '.join(toml_line(*pair) for pair in value.items())} }}"
    if not isinstance(value, str):
        return f"[{', '.join(map(toml_value, value))}]"
    # JSON's strings are TOML's too. The escapes keep a value on its line in Markdown.
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() and c != "`" else f"\\U{ord(c):08x}" for c in text)
