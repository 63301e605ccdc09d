"""API routes for repositories, files, refs, commits and collaborators."""

import base64

from bot.sandbox.refusal import Refusal, found
from bot.sandbox.routes.call import REPO, ApiCall, Routes
from bot.sandbox.shapes import common
from bot.sandbox.shapes import git as shapes
from bot.sandbox.state.git import FakeCommit

MAX_INLINE_BYTES = 1024 * 1024
MAX_COMPARED_FILES = 300

routes = Routes()


def commit_at(call: ApiCall, ref: str) -> FakeCommit:
    commit = call.repo.resolve(ref)
    if commit is None:
        raise Refusal(422, f"No commit found for SHA: {ref}")
    return commit


@routes.on("GET", REPO, "metadata:read")
def get_repository(call: ApiCall) -> object:
    return common.repository(call.repo)


@routes.on("GET", REPO + "/collaborators/{username}/permission", "metadata:read")
def get_permission(call: ApiCall) -> object:
    call.require("metadata:read")
    login = call.args["username"]
    role, permission = call.repo.access(login)
    user = common.user(call.github, login) | {"role_name": role}
    return {"permission": permission, "role_name": role, "user": user}


@routes.on("GET", REPO + "/contents/{path}", "contents:read")
def get_contents(call: ApiCall) -> object:
    repo, path, ref = call.repo, call.args["path"].strip("/"), call.query.get("ref", "HEAD")
    commit = repo.resolve(ref)
    if commit is None:
        raise Refusal(404, f"No commit found for the ref {ref}")
    if path in commit.files:
        content = commit.files[path]
        inline = {"encoding": "none", "content": ""}
        if len(content) <= MAX_INLINE_BYTES:
            inline = {"encoding": "base64", "content": base64.encodebytes(content).decode()}
        return shapes.entry(repo, commit, path) | inline
    prefix = f"{path}/" if path else ""
    names = {file[len(prefix) :].split("/")[0] for file in commit.files if file.startswith(prefix)}
    return found([shapes.entry(repo, commit, prefix + name) for name in sorted(names)] or None)


@routes.on("GET", REPO + "/git/matching-refs/{ref}", "contents:read")
def list_matching_refs(call: ApiCall) -> object:
    names = sorted(name for name in call.repo.refs if name.startswith(f"refs/{call.args['ref']}"))
    return [shapes.ref(call.repo, name) for name in names]


@routes.on("GET", REPO + "/git/ref/{ref}", "contents:read")
def get_ref(call: ApiCall) -> object:
    name = f"refs/{call.args['ref']}"
    found(call.repo.refs.get(name))
    return shapes.ref(call.repo, name)


@routes.on("GET", REPO + "/commits/{ref}", "contents:read")
def get_commit(call: ApiCall) -> object:
    return shapes.commit(call.repo, commit_at(call, call.args["ref"]))


@routes.on("GET", REPO + "/compare/{basehead}", "contents:read")
def compare(call: ApiCall) -> object:
    repo, span = call.repo, call.args["basehead"]
    left, _, right = span.partition("...")
    base, head = found(repo.resolve(left)), found(repo.resolve(right))
    ancestor, ahead, behind = found(head.merge_base(base)), head.since(base), base.since(head)
    status = "ahead" if ahead else "identical"
    if behind:
        status = "diverged" if ahead else "behind"
    pages = ("html_url", "permalink_url", "diff_url", "patch_url")
    return {
        "url": f"{repo.url}/compare/{span}",
        **dict.fromkeys(pages, f"{repo.html_url}/compare/{span}"),
        "base_commit": shapes.commit(repo, base),
        "merge_base_commit": shapes.commit(repo, ancestor),
        "status": status,
        "ahead_by": len(ahead),
        "behind_by": len(behind),
        "total_commits": len(ahead),
        "commits": [shapes.commit(repo, commit) for commit in ahead[-250:]],
        "files": shapes.diff(repo, ancestor, head)[:MAX_COMPARED_FILES],
    }
