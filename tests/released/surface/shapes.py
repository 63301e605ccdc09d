"""The fields of a JSON document, with their types."""

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def shape(*values):
    """What these values have between them. `[]` stands for the items of a list."""
    fields = {}
    for value in values:
        if isinstance(value, dict):
            for name, each in value.items():
                fields.setdefault(name, []).append(each)
        elif isinstance(value, list):
            fields.setdefault("[]", []).extend(value)
    plain = "|".join(sorted({_TYPES[type(each)] for each in values if type(each) in _TYPES}))
    inner = {name: shape(*each) for name, each in fields.items()}
    return (inner | {"or": plain} if plain else inner) if inner else plain or {}
