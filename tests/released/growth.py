"""A comparison that lets JSON gain fields."""


def lost_values(old, new, path="$"):
    """What was lost or changed. An object may gain fields; all else keeps its value and type."""
    if isinstance(old, dict) and isinstance(new, dict):
        lost = [f"{path}.{key} is gone" for key in old if key not in new]
        pairs = [(old[key], new[key], f"{path}.{key}") for key in old if key in new]
        return lost + [each for pair in pairs for each in lost_values(*pair)]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [(old[place], new[place], f"{path}[{place}]") for place in range(len(old))]
        return [each for pair in pairs for each in lost_values(*pair)]
    return [] if (type(old), old) == (type(new), new) else [f"{path} was {old!r}, is {new!r}"]
