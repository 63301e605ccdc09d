"""Reviews and their inline comments, as webhooks show them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bot.sandbox.shapes import issues
from bot.sandbox.shapes.common import Json, identity, stamp

if TYPE_CHECKING:
    from bot.sandbox.state.issues import FakePull
    from bot.sandbox.state.reviews import FakeReview, FakeReviewComment


def _links(pull: FakePull, anchor: str, **others: str) -> Json:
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
        **issues.authorship(review.pull.repo, review.author),
        **_links(review.pull, f"pullrequestreview-{review.id}"),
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
        **issues.authorship(pull.repo, comment.author),
        **_links(pull, f"discussion_r{comment.id}", self=url),
        **({"in_reply_to_id": comment.reply_to.id} if comment.reply_to else {}),
        "url": url,
        "pull_request_review_id": comment.review.id,
        "body": comment.body,
        "created_at": stamp(comment.created_at),
        "updated_at": stamp(comment.updated_at),
        "reactions": issues.reactions(url, comment.reactions),
        # GitHub carries a comment forward to each new head in which its line is unchanged.
        "commit_id": pull.head_sha,
        "original_commit_id": comment.commit,
        "path": comment.path,
        "diff_hunk": "@@ -0,0 +1 @@",
        "side": "RIGHT",
        **dict.fromkeys(("position", "original_position", "line", "original_line"), 1),
        **dict.fromkeys(("start_line", "original_start_line", "start_side")),
    }
