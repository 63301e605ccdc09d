"""The sandbox GitHub's repositories as plain data, and back."""

import io
import re
import zipfile

RUN = ["attempt", "status", "conclusion", "triggering_actor", "started_at", "updated_at"]
JOB = ["id", "attempt", "status", "conclusion", "runner", "created_at", "started_at"]
JOB += ["completed_at"]
CHECK = ["id", "status", "conclusion", "external_id", "details_url", "actions", "created_at"]
CHECK += ["started_at", "completed_at"]
ISSUE = ["id", "number", "state", "created_at", "updated_at"]
COMMENT = ["id", "created_at", "updated_at"]


def save(github):
    return {
        "now": github.now(),
        "last_id": github.next_id(),
        "repositories": {name: _save_repository(r) for name, r in github.repositories.items()},
    }


def restore(github, saved):
    """Replace what the sandbox holds. It sends no event."""
    while github.next_id() < saved["last_id"]:
        pass
    for name, data in saved["repositories"].items():
        repo = github.repositories.get(name) or github.add_repository(name)
        repo.installed = False
        _restore_git(repo, data)
        for run in data["runs"]:
            _restore_run(repo, run)
        for check in data["checks"]:
            _restore_check(repo, check)
        for issue in data["issues"]:
            _restore_issue(repo, issue)
        repo.installed = True


def _get(thing, names):
    return {name: getattr(thing, name) for name in names}


def _set(thing, names, data):
    for name in names:
        assert hasattr(thing, name), f"The sandbox's {type(thing).__name__} has lost {name}."
        setattr(thing, name, data[name])


def _save_repository(repo):
    return {
        "roles": {login: role for login, (role, _) in repo.collaborators.items()},
        "workflows": [
            {"file": each.file, "inputs": list(each.inputs), "run_name": each.run_name}
            for each in repo.workflows.values()
        ],
        "commits": [_save_commit(commit) for commit in repo.commits.values()],
        "refs": {ref: commit.sha for ref, commit in repo.refs.items()},
        "runs": [_save_run(run) for run in repo.runs],
        "checks": [_save_check(check) for check in repo.checks],
        "issues": [_save_issue(issue) for issue in repo.issues.values()],
    }


def _save_commit(commit):
    return _get(commit, ["sha", "message", "author", "time"]) | {
        "parent": commit.parent and commit.parent.sha,
        "files": {path: commit.files[path].decode() for path in commit.changes(commit.parent)},
    }


def _restore_git(repo, data):
    for login, role in data["roles"].items():
        repo.add_collaborator(login, role)
    for each in data["workflows"]:
        repo.add_workflow(each["file"], each["inputs"], run_name=each["run_name"])
    repo.suites.clear()
    for each in data["commits"]:
        parent = each["parent"] and repo.commits[each["parent"]]
        commit = repo.commit(parent, each["files"], each["message"], each["author"], each["sha"])
        _set(commit, ["time"], each)
    for ref, sha in data["refs"].items():
        repo.move(ref, repo.commits[sha], "octocat")


def _save_run(run):
    start = _get(run, ["event", "actor", "branch", "inputs", "title"])
    return {
        "file": run.workflow.file,
        "start": start | {"run_id": run.id, "sha": run.head_sha, "at": run.created_at},
        "state": _get(run, RUN),
        "jobs": [
            _get(job, ["name", *JOB])
            | {"needs": [need.id for need in job.needs], "steps": dict(job.steps)}
            for job in run.all_jobs
        ],
        "artifacts": [
            _get(artifact, ["id", "name", "created_at"]) | {"files": _unzip(artifact.content)}
            for artifact in run.artifacts
        ],
    }


def _unzip(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def _restore_run(repo, data):
    run, jobs = repo.start_run(data["file"], **data["start"]), {}
    for each in data["jobs"]:
        job = jobs[each["id"]] = run.add_job(each["name"], needs=map(jobs.get, each["needs"]))
        _set(job, [*JOB, "steps"], each | {"steps": list(each["steps"].items())})
    for each in data["artifacts"]:
        _set(run.upload_artifact(each["name"], each["files"], at=each["created_at"]), ["id"], each)
    _set(run, RUN, data["state"])


def _save_check(check):
    """Without its summary, so any that a test finds was written by today's server."""
    data = _get(check, ["name", "head_sha", *CHECK]) | {"title": check.output["title"]}
    copy = re.match(r"<!-- wheelgate:runs \S+ -->", check.output.get("text", ""))
    return data | ({"copy": copy[0]} if copy else {})


def _restore_check(repo, data):
    output = {"title": data["title"], "summary": "", "text": data.get("copy", "")}
    fields = {"name": data["name"], "output": output}
    _set(repo.suite(data["head_sha"]).add_check(fields), CHECK, data)


def _save_issue(issue):
    return _get(issue, ["author", "title", "body", "labels", *ISSUE]) | {
        "branch": issue.branch if issue.is_pull else None,
        "comments": [
            _get(each, ["author", "body", "reactions", *COMMENT]) for each in issue.comments
        ],
    }


def _restore_issue(repo, data):
    fields = {name: data[name] for name in ("author", "title", "body", "labels")}
    if branch := data["branch"]:
        head = repo.head(branch)
        issue = repo.open_pull(branch=branch, **fields)
        repo.move(f"refs/heads/{branch}", head, data["author"])
    else:
        issue = repo.open_issue(**fields)
    for each in data["comments"]:
        comment = issue.comment(each["author"], each["body"])
        _set(comment, COMMENT, each)
        for reaction in each["reactions"]:
            comment.react(repo.github.bot_login, reaction)
    _set(issue, ISSUE, data)
