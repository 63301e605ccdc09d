"""The files that a released commit left, and the addresses in them."""

import json
from pathlib import Path

# A server gets a new port each time, so the files hold these in place of its address.
GITHUB, MINIO = "http://github.invalid", "http://minio.invalid"


class Saved:
    """One released commit's folder."""

    def __init__(self, commit):
        self.commit, self.folder = commit, Path(__file__).with_name(commit)

    def read_text(self, name):
        return (self.folder / name).read_text("utf-8")

    def read_json(self, name):
        return json.loads(self.read_text(name))

    def write_text(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text, "utf-8")

    def write_json(self, name, value):
        self.write_text(name, format_json(value) + "\n")


FIRST, SECOND = Saved("4b1bd8c"), Saved("2de6d4b")


def replace_all(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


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
