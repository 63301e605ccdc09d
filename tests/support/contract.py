"""Check a sandbox's recorded traffic against GitHub's own OpenAPI descriptions."""

import functools
import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match

OCTOKIT = Path(__file__).parents[2] / ".tools" / "node_modules" / "@octokit"
SLASHED = ("path", "ref", "basehead", "name")


def violations(github) -> list[str]:
    """Each distinct way in which a request, an answer or a delivery departs from the spec."""
    assert github.record, "the sandbox must be made with record=True"
    api, hooks = _spec("openapi"), _spec("openapi-webhooks")
    found = []
    calls = {
        (c.method, c.path, str(c.query), c.request_body, c.status, c.response_body): c
        for c in github.calls
    }
    for call in calls.values():
        found += _exchange(api, call)
    for delivery in {delivery.body: delivery for delivery in github.webhooks.log}.values():
        found += _delivery(hooks, delivery)
    return list(dict.fromkeys(found))


@functools.cache
def _spec(package):
    path = OCTOKIT / package / "generated" / "api.github.com.json"
    if not path.exists():
        pytest.skip(f"@octokit/{package} is not installed in .tools")
    document = json.loads(path.read_bytes())
    _correct(document["components"]["schemas"], package)
    return _Spec(document)


def _correct(schemas, package):
    """Mend the two places where the descriptions contradict themselves."""
    if package == "openapi":
        # An account is a user or an enterprise, never both at once.
        account = schemas["installation"]["properties"]["account"]
        if "allOf" in account:
            account["anyOf"] = account.pop("allOf")
    else:
        # This one list of an App's events lacks a name that its siblings have.
        suite = schemas["webhook-check-suite-rerequested"]["properties"]["check_suite"]
        suite["properties"]["app"]["properties"]["events"]["items"]["enum"].append("merge_group")


class _Spec:
    """Turns only the parts that are used into plain JSON Schema."""

    def __init__(self, document):
        self.document = document
        self._targets = {}

    def expand(self, node):
        if isinstance(node, list):
            return [self.expand(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return self._target(node["$ref"])
        plain = {key: self.expand(value) for key, value in node.items() if key != "examples"}
        if "oneOf" in plain and "anyOf" not in plain:
            # GitHub's alternatives overlap, so that its own examples match several.
            plain["anyOf"] = plain.pop("oneOf")
        if plain.get("nullable") is True:
            return {"if": {"type": "null"}, "else": plain}
        return plain

    def _target(self, ref):
        if ref not in self._targets:
            self._targets[ref] = {}
            node = functools.reduce(dict.get, ref.split("/")[1:], self.document)
            self._targets[ref].update(self.expand(node))
        return self._targets[ref]

    def operation(self, section, key, method):
        node = self.document[section].get(key, {}).get(method)
        if node and (key, method) not in self._targets:
            self._targets[key, method] = self.expand(node)
        return self._targets.get((key, method))


def _template(api, call):
    """The spec's path for a call that the sandbox has no route for."""

    def wildcard(match):
        return ".*" if match[1] in SLASHED else "[^/]+"

    matching = [
        path
        for path, methods in api.document["paths"].items()
        if call.method.lower() in methods
        and re.fullmatch(re.sub(r"\{([^}]+)\}", wildcard, path), call.path)
    ]
    return max(matching, key=lambda path: path.count("/"), default=None)


def _exchange(api, call):
    route = call.route or _template(api, call)
    operation = api.operation("paths", route, call.method.lower())
    if operation is None:
        return [f"{call.method} {call.path}: GitHub has no such operation"]
    problems = [*_query(operation, call), *_request(operation, call)]
    if call.route is None:
        problems.append("the sandbox does not serve this operation")
    elif not call.faulted:
        problems += _answer(operation, call)
    return [f"{call.method} {route}: {problem}" for problem in problems]


def _query(operation, call):
    known = {p["name"]: p["schema"] for p in operation.get("parameters", []) if p["in"] == "query"}
    for name, text in call.query.items():
        if name not in known:
            yield f"unknown query parameter {name!r}"
            continue
        value = text
        if known[name].get("type") in ("integer", "boolean") and re.fullmatch(
            r"0|[1-9]\d*|true|false", text
        ):
            value = json.loads(text)
        yield from _errors(f"query {name}", known[name], value)


def _request(operation, call):
    described = operation.get("requestBody", {})
    if not call.request_body:
        if described.get("required"):
            yield "the request has no body"
        return
    try:
        body = json.loads(call.request_body)
    except ValueError:
        yield "the request is not JSON"
        return
    schema = _json_schema(described)
    if schema is None:
        if body:
            yield "the operation takes no body"
        return
    yield from _errors("request", schema, body)
    yield from (f"unknown body key {key!r}" for key in _unknown_keys([schema], body))


def _alternatives(schema):
    yield schema
    nested = [*schema.get("anyOf", ()), *schema.get("allOf", ())]
    for each in [schema["else"]] if "else" in schema else nested:
        yield from _alternatives(each)


def _unknown_keys(schemas, value, where=""):
    """The spec rarely forbids other keys, but GitHub would ignore them: they are typos."""
    schemas = [each for schema in schemas for each in _alternatives(schema)]
    if isinstance(value, list):
        for item in value:
            yield from _unknown_keys([s["items"] for s in schemas if "items" in s], item, where)
    elif isinstance(value, dict) and (
        known := [s["properties"] for s in schemas if "properties" in s]
    ):
        for key, item in value.items():
            if described := [properties[key] for properties in known if key in properties]:
                yield from _unknown_keys(described, item, f"{where}{key}.")
            else:
                yield where + key


def _answer(operation, call):
    described = operation["responses"].get(str(call.status))
    if described is None:
        # Any operation can answer 304 or an error, and the spec lists only some of them.
        if call.status < 400 and call.status != 304:
            yield f"undocumented status {call.status}"
    elif (schema := _json_schema(described)) is not None:
        yield from _errors(
            f"answer {call.status}", schema, json.loads(call.response_body or "null")
        )


def _delivery(hooks, delivery):
    name = "-".join(filter(None, (delivery.event, delivery.action))).replace("_", "-")
    operation = hooks.operation("webhooks", name, "post")
    if operation is None:
        return [f"webhook {name}: GitHub has no such event"]
    return _errors(f"webhook {name}", _json_schema(operation["requestBody"]), delivery.payload)


def _json_schema(described):
    return described.get("content", {}).get("application/json", {}).get("schema")


def _properties(validator, properties, instance, schema):
    """Nearly every payload repeats the same repository, App and accounts. Check each once."""
    key = id(properties), repr(instance)
    if key not in _VALID:
        check = Draft202012Validator.VALIDATORS["properties"]
        errors = list(check(validator, properties, instance, schema))
        if not errors:
            # Holding the schema keeps its id from being used again.
            _VALID[key] = properties
        yield from errors


_VALID = {}
_Validator = validators.extend(Draft202012Validator, {"properties": _properties})


def _errors(what, schema, value):
    errors = (best_match([error]) for error in _Validator(schema).iter_errors(value))
    return [f"{what} at {error.json_path}: {error.message[-200:]}" for error in errors]
