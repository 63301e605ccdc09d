"""GitHub's JSON for commits, refs, files and pushes."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from bot.sandbox.shapes.common import Json, stamp, user

if TYPE_CHECKING:
    from bot.sandbox.state.git import FakeCommit
    from bot.sandbox.state.repository import FakeRepo

NO_COMMIT = "0" * 40


def _person(login: str) -> Json:
    return {"name": login, "email": f"{login}@example.invalid"}


def _blob_sha(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


def simple_commit(commit: FakeCommit) -> Json:
    return {
        "id": commit.sha,
        "tree_id": commit.sha[::-1],
        "message": commit.message,
        "timestamp": stamp(commit.time),
        "author": _person(commit.author),
        "committer": _person(commit.author),
    }


def commit(repo: FakeRepo, commit: FakeCommit) -> Json:
    url = f"{repo.url}/commits/{commit.sha}"
    signature = _person(commit.author) | {"date": stamp(commit.time)}
    parents = [commit.parent.sha] if commit.parent else []
    return {
        "sha": commit.sha,
        "node_id": f"C_{commit.sha}",
        "url": url,
        "html_url": f"{repo.html_url}/commit/{commit.sha}",
        "comments_url": f"{url}/comments",
        "commit": {
            "url": url,
            "author": signature,
            "committer": signature,
            "message": commit.message,
            "comment_count": 0,
            "tree": {"sha": commit.sha[::-1], "url": f"{repo.url}/git/trees/{commit.sha[::-1]}"},
        },
        "author": user(repo.github, commit.author),
        "committer": user(repo.github, commit.author),
        "parents": [{"sha": sha, "url": f"{repo.url}/commits/{sha}"} for sha in parents],
    }


def diff(repo: FakeRepo, base: FakeCommit | None, head: FakeCommit) -> list[Json]:
    """Render the JSON of the files that differ between two commits, without real line counts."""
    return [
        {
            "sha": _blob_sha(head.files.get(path, b"")),
            "filename": path,
            "status": status,
            **dict.fromkeys(("additions", "deletions", "changes"), 0),
            "blob_url": f"{repo.html_url}/blob/{head.sha}/{path}",
            "raw_url": f"{repo.html_url}/raw/{head.sha}/{path}",
            "contents_url": f"{repo.url}/contents/{path}?ref={head.sha}",
        }
        for path, status in head.changes(base).items()
    ]


def ref(repo: FakeRepo, name: str) -> Json:
    sha = repo.refs[name].sha
    return {
        "ref": name,
        "node_id": f"REF_{name}",
        "url": f"{repo.url}/git/{name}",
        "object": {"type": "commit", "sha": sha, "url": f"{repo.url}/git/commits/{sha}"},
    }


def entry(repo: FakeRepo, commit: FakeCommit, path: str) -> Json:
    """A file or directory as the contents API lists it, without its content."""
    content, url = commit.files.get(path, b""), f"{repo.url}/contents/{path}?ref={commit.sha}"
    return {
        "type": "file" if path in commit.files else "dir",
        "name": path.rpartition("/")[2],
        "path": path,
        "sha": _blob_sha(content),
        "size": len(content),
        "url": url,
        **dict.fromkeys(("git_url", "html_url", "download_url")),
        "_links": {"self": url, "git": None, "html": None},
    }


def _pushed_commit(repo: FakeRepo, commit: FakeCommit) -> Json:
    url = f"{repo.html_url}/commit/{commit.sha}"
    return simple_commit(commit) | {"distinct": True, "url": url}


def push(
    repo: FakeRepo, name: str, before: FakeCommit | None, after: FakeCommit | None, pusher: str
) -> Json:
    old, new = before.sha if before else NO_COMMIT, after.sha if after else NO_COMMIT
    commits = after.since(before or repo.head()) if after else []
    return {
        "ref": name,
        "before": old,
        "after": new,
        "created": before is None,
        "deleted": after is None,
        "forced": bool(before and after and before.since(after)),
        "base_ref": None,
        "compare": f"{repo.html_url}/compare/{old}...{new}",
        "commits": [_pushed_commit(repo, pushed) for pushed in commits],
        "head_commit": _pushed_commit(repo, after) if after else None,
        "pusher": _person(pusher),
    }


def create(repo: FakeRepo, name: str, *, is_tag: bool) -> Json:
    return {
        "ref": name,
        "ref_type": "tag" if is_tag else "branch",
        "master_branch": repo.default_branch,
        "description": None,
        "pusher_type": "user",
    }
