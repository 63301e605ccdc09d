"""API routes for check runs, with GitHub's limits on their fields."""

from bot.sandbox.refusal import Refusal
from bot.sandbox.routes.call import REPO, Answer, ApiCall, Routes, array, choice, mapping, text
from bot.sandbox.routes.git import commit_at
from bot.sandbox.shapes import checks as shapes
from bot.sandbox.shapes.common import Json

MAX_OUTPUT_BYTES = 65_535
BUTTON_LENGTHS = {"label": 20, "identifier": 20, "description": 40}
STATUSES = ("queued", "in_progress", "completed")
CONCLUSIONS = (
    "action_required",
    "cancelled",
    "failure",
    "neutral",
    "success",
    "skipped",
    "timed_out",
)

routes = Routes()


def _validate(fields: Json) -> None:
    for key in ("name", "external_id", "details_url"):
        text(fields, key, required=False)
    if "status" in fields:
        choice(fields, "status", STATUSES)
    if fields.get("status") == "completed" or "conclusion" in fields:
        choice(fields, "conclusion", CONCLUSIONS)
    for button in array(fields, "actions", dict, most=3):
        for key, most in BUTTON_LENGTHS.items():
            text(button, key, most=most)
    if "output" in fields:
        _validate_output(mapping(fields, "output"))


def _validate_output(output: Json) -> None:
    text(output, "title")
    for key in ("summary", "text"):
        if len(text(output, key, required=key == "summary").encode()) > MAX_OUTPUT_BYTES:
            raise Refusal(422, f"{key} exceeds a maximum bytesize of {MAX_OUTPUT_BYTES}")
    for annotation in array(output, "annotations", dict, most=50):
        text(annotation, "path")
        text(annotation, "message", most=MAX_OUTPUT_BYTES)
        text(annotation, "title", most=255, required=False)
        choice(annotation, "annotation_level", ("notice", "warning", "failure"))
        if not all(isinstance(annotation.get(key), int) for key in ("start_line", "end_line")):
            raise Refusal(422, "Invalid request.\n\nAn annotation needs start_line and end_line.")


@routes.on("POST", f"{REPO}/check-runs", "checks:write")
def create_check(call: ApiCall) -> object:
    text(call.body, "name")
    sha = text(call.body, "head_sha")
    _validate(call.body)
    if sha not in call.repo.commits:
        raise Refusal(422, f"No commit found for SHA: {sha}")
    return Answer(shapes.check(call.repo.suite(sha).add_check(call.body)), 201)


@routes.on("PATCH", REPO + "/check-runs/{check_run_id}", "checks:write")
def update_check(call: ApiCall) -> object:
    check = call.pick(call.repo.checks, "check_run_id")
    check.age()
    _validate(call.body)
    check.write(call.body)
    return shapes.check(check)


@routes.on("GET", REPO + "/commits/{ref}/check-runs", "checks:read")
def list_checks(call: ApiCall) -> object:
    suite, query = call.repo.suites.get(commit_at(call, call.args["ref"]).sha), call.query
    checks = (suite.checks if query.get("filter") == "all" else suite.latest) if suite else []
    for check in checks:
        check.age()
    wanted = [check for check in reversed(checks) if query.get("check_name") in (None, check.name)]
    return call.page(wanted, shapes.check, "check_runs")
