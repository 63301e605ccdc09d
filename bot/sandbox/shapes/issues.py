"""GitHub's JSON for issues, pull requests, reviews, comments, labels and merge groups."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING

from bot.sandbox.shapes import common, git
from bot.sandbox.shapes.common import Json, identity, stamp

if TYPE_CHECKING:
    from bot.sandbox.state.comments import FakeComment, FakeReview, FakeReviewComment
    from bot.sandbox.state.issues import FakeIssue, FakePull, MergeGroup
    from bot.sandbox.state.repository import FakeRepo

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")


def label(repo: FakeRepo, name: str) -> Json:
    return {
        **identity("LA", zlib.crc32(name.encode())),
        "name": name,
        "url": f"{repo.url}/labels/{name}",
        "color": "ededed",
        "default": False,
        "description": "",
        "archived_at": None,
        "archived_by": None,
    }


def authorship(repo: FakeRepo, login: str) -> Json:
    association = "COLLABORATOR" if login.lower() in repo.collaborators else "NONE"
    return {"user": common.user(repo.github, login), "author_association": association}


def reactions(url: str, given: list[str]) -> Json:
    counts = {content: given.count(content) for content in REACTIONS}
    return {"url": f"{url}/reactions", "total_count": len(given), **counts}


def _thread(issue: FakeIssue) -> Json:
    """The fields that issues and pull requests have in common."""
    repo = issue.repo
    return {
        **identity("I", issue.id),
        **authorship(repo, issue.author),
        "number": issue.number,
        "title": issue.title,
        "body": issue.body,
        "state": issue.state,
        "labels": [label(repo, name) for name in issue.labels],
        "locked": False,
        "assignees": [],
        **dict.fromkeys(("assignee", "milestone", "active_lock_reason")),
        "created_at": stamp(issue.created_at),
        "updated_at": stamp(issue.updated_at),
        "closed_at": stamp(issue.closed_at),
        "html_url": f"{repo.html_url}/{'pull' if issue.is_pull else 'issues'}/{issue.number}",
        "comments_url": f"{repo.url}/issues/{issue.number}/comments",
    }


def _pull_urls(issue: FakeIssue) -> Json:
    page = f"{issue.repo.html_url}/pull/{issue.number}"
    return {
        "url": f"{issue.repo.url}/pulls/{issue.number}",
        "html_url": page,
        "diff_url": f"{page}.diff",
        "patch_url": f"{page}.patch",
    }


def issue(issue: FakeIssue) -> Json:
    url = f"{issue.repo.url}/issues/{issue.number}"
    return {
        **_thread(issue),
        "url": url,
        "repository_url": issue.repo.url,
        "comments": len(issue.comments),
        **common.links(url, "labels events"),
        "reactions": reactions(url, []),
        **({"pull_request": _pull_urls(issue)} if issue.is_pull else {}),
    }


def _side(repo: FakeRepo, branch: str, sha: str) -> Json:
    return {
        "label": f"{repo.owner}:{branch}",
        "ref": branch,
        "sha": sha,
        "user": common.user(repo.github, repo.owner),
        "repo": common.repository(repo),
    }


def listed_pull(pull: FakePull) -> Json:
    """Render a pull request in the short form of lists and review webhooks, without counts."""
    repo, merge = pull.repo, pull.merge_commit
    shape = _thread(pull) | _pull_urls(pull)
    shape |= common.links(shape["url"], "commits statuses review_comments review_comment")
    shape["issue_url"] = f"{repo.url}/issues/{pull.number}"
    related = ("html", "issue", "comments", "commits", "statuses", "review_comments")
    return {
        **shape,
        "_links": {
            "self": {"href": shape["url"]},
            **{name: {"href": shape[f"{name}_url"]} for name in (*related, "review_comment")},
        },
        "head": _side(pull.head_repository, pull.branch, pull.head_sha),
        "base": _side(repo, pull.base, pull.base_commit.sha),
        "draft": False,
        "merged_at": stamp(merge.time) if merge else None,
        "merge_commit_sha": merge.sha if merge else None,
        "auto_merge": None,
        "requested_reviewers": [],
        "requested_teams": [],
    }


def pull(pull: FakePull) -> Json:
    merge = pull.merge_commit
    return {
        **listed_pull(pull),
        "merged": merge is not None,
        "merged_by": common.user(pull.repo.github, merge.author) if merge else None,
        "mergeable": None,
        "mergeable_state": "unknown",
        "maintainer_can_modify": False,
        "comments": len(pull.comments),
        "commits": len(pull.head.since(pull.base_commit)),
        "changed_files": len(pull.changes),
        **dict.fromkeys(("review_comments", "additions", "deletions"), 0),
    }


def comment(comment: FakeComment) -> Json:
    repo, number = comment.issue.repo, comment.issue.number
    url = f"{repo.url}/issues/comments/{comment.id}"
    by_app = comment.author == repo.github.bot_login
    return {
        **identity("IC", comment.id),
        **authorship(repo, comment.author),
        "body": comment.body,
        "created_at": stamp(comment.created_at),
        "updated_at": stamp(comment.updated_at),
        "performed_via_github_app": common.app(repo.github) if by_app else None,
        "reactions": reactions(url, comment.reactions),
        "url": url,
        "html_url": f"{repo.html_url}/issues/{number}#issuecomment-{comment.id}",
        "issue_url": f"{repo.url}/issues/{number}",
    }


def merge_group(group: MergeGroup) -> Json:
    return {
        "head_sha": group.head_sha,
        "head_ref": group.ref,
        "head_commit": git.simple_commit(group.head),
        "base_sha": group.base.sha,
        "base_ref": f"refs/heads/{group.pull.base}",
    }


def _review_links(pull: FakePull, anchor: str, **others: str) -> Json:
    page = f"{pull.repo.html_url}/pull/{pull.number}#{anchor}"
    api = f"{pull.repo.url}/pulls/{pull.number}"
    links = {"html": page, "pull_request": api, **others}
    return {
        "html_url": page,
        "pull_request_url": api,
        "_links": {name: {"href": url} for name, url in links.items()},
    }


def review(review: FakeReview) -> Json:
    return {
        **identity("PRR", review.id),
        **authorship(review.pull.repo, review.author),
        **_review_links(review.pull, f"pullrequestreview-{review.id}"),
        "body": review.body,
        "state": review.state,
        "commit_id": review.commit,
        "submitted_at": stamp(review.submitted_at),
    }


def review_comment(comment: FakeReviewComment) -> Json:
    pull = comment.review.pull
    url = f"{pull.repo.url}/pulls/comments/{comment.id}"
    return {
        **identity("PRRC", comment.id),
        **authorship(pull.repo, comment.author),
        **_review_links(pull, f"discussion_r{comment.id}", self=url),
        **({"in_reply_to_id": comment.reply_to.id} if comment.reply_to else {}),
        "url": url,
        "pull_request_review_id": comment.review.id,
        "body": comment.body,
        "created_at": stamp(comment.created_at),
        "updated_at": stamp(comment.updated_at),
        "reactions": reactions(url, comment.reactions),
        # GitHub carries a comment forward to each new head in which its line is unchanged.
        "commit_id": pull.head_sha,
        "original_commit_id": comment.commit,
        "path": comment.path,
        "diff_hunk": "@@ -0,0 +1 @@",
        "side": "RIGHT",
        **dict.fromkeys(("position", "original_position", "line", "original_line"), 1),
        **dict.fromkeys(("start_line", "original_start_line", "start_side")),
    }
