"""The files that a released commit left, and the addresses in them."""

import json
from pathlib import Path

FOLDER = Path(__file__).with_name("4b1bd8c")

# A server gets a new port each time, so the files hold these in place of its address.
GITHUB, MINIO = "http://github.invalid", "http://minio.invalid"


def read_text(name):
    return (FOLDER / name).read_text("utf-8")


def read_json(name):
    return json.loads(read_text(name))


def surface(part):
    """What a module of tests/released/surface saw of the released commit."""
    return read_json(f"surface/{part}.json")


def replace_all(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def write_text(name, text):
    (FOLDER / name).parent.mkdir(exist_ok=True)
    (FOLDER / name).write_text(text, "utf-8")


def write_json(name, value):
    write_text(name, format_json(value) + "\n")


def format_json(value, indent=""):
    """JSON with whatever is short on one line."""
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= 300 or not isinstance(value, dict | list):
        return line
    inner = indent + " "
    if isinstance(value, list):
        items, brackets = [format_json(each, inner) for each in value], "[]"
    else:
        items = [f"{json.dumps(key)}: {format_json(each, inner)}" for key, each in value.items()]
        brackets = "{}"
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"
