"""API routes for pull requests, issues, comments, reactions and labels."""

from collections.abc import Iterable
from typing import TypeVar

from bot.sandbox.refusal import Refusal, found
from bot.sandbox.routes.call import REPO, Answer, ApiCall, Routes, array, choice, text
from bot.sandbox.shapes import common
from bot.sandbox.shapes import issues as shapes
from bot.sandbox.shapes.git import diff
from bot.sandbox.state.comments import FakeComment
from bot.sandbox.state.issues import FakeIssue, FakePull

PULL = REPO + "/pulls/{pull_number}"
ISSUE = REPO + "/issues/{issue_number}"
READ = "issues|pull_requests:read"
WRITE = "issues|pull_requests:write"
MAX_BODY = 65_536
MAX_TITLE = 256
MAX_FILES = 3000

Thread = TypeVar("Thread", bound=FakeIssue)
routes = Routes()


def _permit(call: ApiCall, issue: FakeIssue) -> None:
    """Require the permission to write, which differs for issues and for pull requests."""
    if call.request.method != "GET":
        call.require("pull_requests:write" if issue.is_pull else "issues:write")


def _issue(call: ApiCall) -> FakeIssue:
    issue = found(call.repo.issues.get(int(call.args["issue_number"])))
    _permit(call, issue)
    return issue


def _pull(call: ApiCall) -> FakePull:
    number = int(call.args["pull_number"])
    return found(next((pull for pull in call.repo.pulls if pull.number == number), None))


def _listed(call: ApiCall, threads: Iterable[Thread]) -> list[Thread]:
    """Filter issues or pull requests by the `state` parameter, newest first."""
    state = call.query.get("state", "open")
    return [thread for thread in threads if state in ("all", thread.state)][::-1]


@routes.on("GET", f"{REPO}/pulls", "pull_requests:read")
def list_pulls(call: ApiCall) -> object:
    return call.page(_listed(call, call.repo.pulls), shapes.listed_pull)


@routes.on("GET", PULL, "pull_requests:read")
def get_pull(call: ApiCall) -> object:
    return shapes.pull(_pull(call))


@routes.on("GET", f"{PULL}/files", "pull_requests:read")
def list_files(call: ApiCall) -> object:
    pull = _pull(call)
    files = diff(pull.repo, pull.head.merge_base(pull.base_commit), pull.head)
    return call.page(files, dict, most=MAX_FILES)


@routes.on("POST", f"{REPO}/issues", "issues:write", creates_content=True)
def create_issue(call: ApiCall) -> object:
    issue = call.repo.open_issue(
        call.caller.login,
        text(call.body, "title", most=MAX_TITLE),
        body=text(call.body, "body", most=MAX_BODY, required=False) or None,
    )
    return Answer(shapes.issue(issue), 201)


@routes.on("GET", f"{REPO}/issues", READ)
def list_issues(call: ApiCall) -> object:
    issues, creator = _listed(call, call.repo.issues.values()), call.query.get("creator")
    return call.page([issue for issue in issues if creator in (None, issue.author)], shapes.issue)


@routes.on("PATCH", ISSUE, WRITE)
def update_issue(call: ApiCall) -> object:
    issue, fields, user = _issue(call), call.body, call.caller.login
    text(fields, "title", most=MAX_TITLE, required=False)
    text(fields, "body", most=MAX_BODY, required=False)
    state = choice(fields, "state", ("open", "closed")) if "state" in fields else issue.state
    issue.edit(title=fields.get("title"), body=fields.get("body"), user=user)
    (issue.close if state == "closed" else issue.reopen)(user)
    return shapes.issue(issue)


@routes.on("POST", f"{ISSUE}/comments", WRITE, creates_content=True)
def create_comment(call: ApiCall) -> object:
    issue, body = _issue(call), text(call.body, "body", most=MAX_BODY)
    if not body.strip():
        raise Refusal(422, "Body cannot be blank")
    return Answer(shapes.comment(issue.comment(call.caller.login, body)), 201)


@routes.on("GET", f"{ISSUE}/comments", READ)
def list_comments(call: ApiCall) -> object:
    since = common.epoch(call.query["since"]) if "since" in call.query else 0
    comments = [comment for comment in _issue(call).comments if comment.updated_at >= since]
    return call.page(comments, shapes.comment)


@routes.on("POST", REPO + "/issues/comments/{comment_id}/reactions", WRITE, creates_content=True)
def react(call: ApiCall) -> object:
    comments = (comment for issue in call.repo.issues.values() for comment in issue.comments)
    return _react(call, call.pick(comments, "comment_id"))


@routes.on(
    "POST",
    REPO + "/pulls/comments/{comment_id}/reactions",
    "pull_requests:write",
    creates_content=True,
)
def react_in_review(call: ApiCall) -> object:
    reviews = (review for pull in call.repo.pulls for review in pull.reviews if review.submitted_at)
    return _react(call, call.pick((c for review in reviews for c in review.comments), "comment_id"))


def _react(call: ApiCall, comment: FakeComment) -> Answer:
    _permit(call, comment.issue)
    user = call.caller.login
    content = choice(call.body, "content", shapes.REACTIONS)
    status = 200 if (user, content) in comment.reaction_ids else 201
    reaction = {
        **common.identity("REA", comment.react(user, content)),
        "user": common.user(call.github, user),
        "content": content,
        "created_at": common.stamp(call.github.now()),
    }
    return Answer(reaction, status)


@routes.on("POST", f"{ISSUE}/labels", WRITE)
def add_labels(call: ApiCall) -> object:
    issue = _issue(call)
    for name in array(call.body, "labels", str):
        issue.label(name, call.caller.login)
    return [shapes.label(call.repo, name) for name in issue.labels]


@routes.on("DELETE", ISSUE + "/labels/{name}", WRITE)
def remove_label(call: ApiCall) -> object:
    issue = _issue(call)
    if call.args["name"] not in issue.labels:
        raise Refusal(404, "Label does not exist")
    issue.unlabel(call.args["name"], call.caller.login)
    return [shapes.label(call.repo, name) for name in issue.labels]
