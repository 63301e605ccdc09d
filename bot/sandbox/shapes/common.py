"""GitHub's JSON for times, users, the App and repositories."""

from __future__ import annotations

import functools
import time
import zlib
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from bot.sandbox.refusal import Refusal

if TYPE_CHECKING:
    from bot.sandbox.github import GitHub
    from bot.sandbox.state.repository import FakeRepo

Json = dict[str, Any]

_USER_LINKS = (
    "avatar followers following gists starred subscriptions organizations repos events "
    "received_events"
)
_REPOSITORY_LINKS = (
    "archive assignees blobs branches collaborators comments commits compare contents "
    "contributors deployments downloads events forks git_commits git_refs git_tags hooks "
    "issue_comment issue_events issues keys labels languages merges milestones notifications "
    "pulls releases stargazers statuses subscribers subscription tags teams trees"
)
_REPOSITORY_COUNTS = (
    "forks forks_count open_issues open_issues_count size stargazers_count watchers "
    "watchers_count network_count subscribers_count"
)
_REPOSITORY_FLAGS = (
    "has_downloads has_projects has_wiki has_pages has_discussions archived disabled is_template"
)


def stamp(seconds: float | None) -> str | None:
    return None if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def epoch(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError) as error:
        raise Refusal(422, f"{text!r} is not a valid date-time.") from error
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def identity(kind: str, number: int) -> Json:
    return {"id": number, "node_id": f"{kind}_{number}"}


def links(base: str, names: str) -> Json:
    return {f"{name}_url": f"{base}/{name}" for name in names.split()}


def user(github: GitHub, login: str) -> Json:
    kind = "Organization" if login in github.installations else "User"
    return _user(github.url, github.web_url, login, "Bot" if login.endswith("[bot]") else kind)


@functools.lru_cache(maxsize=256)
def _user(api: str, web: str, login: str, kind: str) -> Json:
    return {
        "login": login,
        **identity("U", zlib.crc32(login.encode())),
        "url": f"{api}/users/{login}",
        "html_url": f"{web}/{login}",
        **links(f"{api}/users/{login}", _USER_LINKS),
        "gravatar_id": "",
        "type": kind,
        "site_admin": False,
    }


def app(github: GitHub) -> Json:
    return {
        **identity("A", github.app_id),
        "slug": github.app_slug,
        "name": github.app_slug,
        "owner": user(github, next(iter(github.installations), "octocat")),
        "description": None,
        "external_url": github.web_url,
        "html_url": f"{github.web_url}/apps/{github.app_slug}",
        "created_at": stamp(0),
        "updated_at": stamp(0),
        "permissions": github.permissions,
        "events": github.events,
    }


def installation(github: GitHub, owner: str) -> Json:
    number, account = github.installations[owner], user(github, owner)
    return {
        "id": number,
        "app_id": github.app_id,
        "app_slug": github.app_slug,
        "account": account,
        "target_id": account["id"],
        "target_type": account["type"],
        "repository_selection": "selected",
        "access_tokens_url": f"{github.url}/app/installations/{number}/access_tokens",
        "repositories_url": f"{github.url}/installation/repositories",
        "html_url": f"{github.web_url}/settings/installations/{number}",
        "permissions": github.permissions,
        "events": github.events,
        "created_at": stamp(0),
        "updated_at": stamp(0),
        **dict.fromkeys(("single_file_name", "suspended_by", "suspended_at")),
    }


def minimal_repository(repo: FakeRepo) -> Json:
    return {
        **identity("R", repo.id),
        "name": repo.name,
        "full_name": repo.full_name,
        "owner": user(repo.github, repo.owner),
        "private": repo.private,
        "fork": repo.parent is not None,
        "description": None,
        "url": repo.url,
        "html_url": repo.html_url,
        **links(repo.url, _REPOSITORY_LINKS),
    }


def repository(repo: FakeRepo) -> Json:
    return {
        **minimal_repository(repo),
        "default_branch": repo.default_branch,
        "visibility": "private" if repo.private else "public",
        "has_issues": True,
        "topics": [],
        **dict.fromkeys(("clone_url", "git_url", "ssh_url", "svn_url"), f"{repo.html_url}.git"),
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), stamp(repo.created_at)),
        **dict.fromkeys(("homepage", "language", "license", "mirror_url")),
        **dict.fromkeys(_REPOSITORY_COUNTS.split(), 0),
        **dict.fromkeys(_REPOSITORY_FLAGS.split(), False),
    }


def envelope(repo: FakeRepo, sender: str) -> Json:
    """The fields that every webhook payload of a repository has."""
    return {
        "repository": repository(repo),
        "sender": user(repo.github, sender),
        "installation": identity("I", repo.installation_id or 0),
    }


def pull_references(repo: FakeRepo, sha: str) -> list[Json]:
    """List the open pull requests whose head is `sha`, for a run's or a check's JSON.

    As on GitHub, pull requests from forks are left out.
    """
    where = {"id": repo.id, "url": repo.url, "name": repo.name}
    return [
        {
            "id": pull.id,
            "number": pull.number,
            "url": f"{repo.url}/pulls/{pull.number}",
            "head": {"ref": pull.branch, "sha": sha, "repo": where},
            "base": {"ref": pull.base, "sha": pull.base_commit.sha, "repo": where},
        }
        for pull in repo.pulls
        if pull.state == "open" and pull.head_sha == sha and pull.head_repository is repo
    ]
