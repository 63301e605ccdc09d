"""The commands with their arguments and flags, as `--help` shows them."""

import re

from tests.released.calls import call


def read_commands():
    names = re.findall(r"(?m)^  ([a-z][\w-]*)", _section(call("--help").out, "Commands"))
    return {name: _read_command(call(f"{name} --help").out) for name in names}


def _read_command(text):
    flags = {}
    for head, rest in _entries(_section(text, "Options")):
        about = {"takes_value": not head.split()[-1].startswith("-")} | _traits(head, rest)
        flags |= dict.fromkeys(re.findall(r"--[\w-]+", head), about)
    del flags["--help"]
    arguments = [_traits(*entry) for entry in _entries(_section(text, "Arguments"))]
    return {"arguments": {str(n): each for n, each in enumerate(arguments, 1)}, "flags": flags}


def _section(text, title):
    return text.partition(f"\n{title}:\n")[2].partition("\n\n")[0]


def _entries(section):
    """Each name with the form of its value, and its description on one line."""
    for entry in re.split(r"(?m)^  (?=\S)", section)[1:]:
        head, *rest = re.split(r"\s{2,}", entry.strip())
        yield head, " ".join(rest).replace("- ", "-")


def _traits(head, description):
    traits = {}
    if re.search(r"\[(.*; )?required\]", description):
        traits["required"] = True
    if "list[" in head or "repeated" in description:
        traits["repeatable"] = True
    if default := re.search(r"\[default: (.*?)(; .*)?\]", description):
        traits["default"] = default[1]
    return traits
