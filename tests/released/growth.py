"""Comparisons that let a thing grow. Each lists what was lost or changed."""


def lost_values(old, new, path="$"):
    """In JSON. An object may gain fields. All else must be equal, and of the same type."""
    if isinstance(old, dict) and isinstance(new, dict):
        lost = [f"{path}.{key} is gone" for key in old if key not in new]
        pairs = [(old[key], new[key], f"{path}.{key}") for key in old if key in new]
        return lost + [each for pair in pairs for each in lost_values(*pair)]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [(old[place], new[place], f"{path}[{place}]") for place in range(len(old))]
        return [each for pair in pairs for each in lost_values(*pair)]
    return [] if (type(old), old) == (type(new), new) else [f"{path} was {old!r}, is {new!r}"]


def lost_lines(old, new):
    """In text. Lines may be added, and the old ones must keep their order."""
    lost, place = [], 0
    for line in old:
        try:
            place = new.index(line, place) + 1
        except ValueError:
            lost.append(line)
    return lost


def lost_words(old, new):
    """In a page's text. Lines may be added or moved, and may gain words."""
    return [line for line in old if not any(_is_within(line, each) for each in new)]


def _is_within(old, new):
    words = iter(new.replace(",", "").split())
    return all(word in words for word in old.replace(",", "").split())


def without(name, about):
    """For leaving out what has a rule of its own."""
    return {key: value for key, value in about.items() if key != name}
