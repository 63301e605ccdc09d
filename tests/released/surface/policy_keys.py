"""The keys of a policy, as `wheelgate schema` describes them."""

import json

from tests.released.calls import call

_NOT_A_RULE = {"title", "description", "default", "properties", "required", "items"}
_NOT_A_RULE |= {"additionalProperties", "propertyNames"}
_LEAST = {"minimum", "exclusiveMinimum", "minItems", "minLength", "minProperties"}
_MOST = {"maximum", "exclusiveMaximum", "maxItems", "maxLength", "maxProperties"}


def read_keys():
    """By path, such as `channels.*.on[]`: the forms that it takes, and its default if it has one.

    The schema's own names for its tables are those of classes, and are left out.
    """
    schema, keys = json.loads(call("schema").out), {}

    def forms_of(node):
        if "$ref" in node:
            return forms_of(schema["$defs"][node["$ref"].rpartition("/")[2]])
        choices = node.get("anyOf") or node.get("oneOf")
        return [form for each in choices for form in forms_of(each)] if choices else [node]

    def walk(path, node, required=False):
        key = keys.setdefault(path, {"forms": []})
        key |= {"required": True} if required else {}
        key |= {"default": node["default"]} if "default" in node else {}
        for form in forms_of(node):
            key["forms"].append(_rules(form))
            for name, child in form.get("properties", {}).items():
                walk(f"{path}.{name}".lstrip("."), child, name in form.get("required", ()))
            if isinstance(form.get("additionalProperties"), dict):
                walk(f"{path}.*", form["additionalProperties"])
            if "items" in form:
                walk(f"{path}[]", form["items"])

    walk("", schema)
    del keys[""]
    return keys


def _rules(form):
    rules = {name: value for name, value in form.items() if name not in _NOT_A_RULE}
    if "const" in rules:
        rules["enum"] = [rules.pop("const")]
    return rules


def allows_all_of(new, old):
    """Whether one form of a key takes every value that another did."""

    def is_no_stricter(name, value):
        if name not in old:
            return False
        if name in _LEAST | _MOST:
            return value <= old[name] if name in _LEAST else value >= old[name]
        return set(old[name]) <= set(value) if name == "enum" else value == old[name]

    return all(is_no_stricter(name, value) for name, value in new.items())
