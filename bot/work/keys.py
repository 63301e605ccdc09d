"""The names of pieces of work: a flow's kind, a colon, and its subject.

Keys and their messages are stored, so both are permanent. All but the first few kinds have a
served repository as the first part of their subject.
"""


def sweep() -> str:
    return "sweep:"


def deliveries() -> str:
    """The webhooks that GitHub could not deliver."""
    return "deliveries:"


def source(repository: str) -> str:
    """A repository that was pushed to. Message: {"ref": branch or tag}."""
    return f"source:{repository}"


def release(store: str) -> str:
    return f"release:{store}"


def repository(name: str) -> str:
    """Its policy, and the runs that no event told of."""
    return f"repository:{name}"


def channel(repository: str, name: str) -> str:
    """Whether to start builds. Message: {"ref": one that moved}."""
    return f"channel:{repository}:{name}"


def dispatch(repository: str) -> str:
    return f"dispatch:{repository}"


def run(repository: str, run_id: int) -> str:
    """Messages: {"job": a job as an event told it}, or READ."""
    return f"run:{repository}:{run_id}"


def suite(repository: str, sha: str) -> str:
    """The runs of a commit, one of whose check suites has ended."""
    return f"suite:{repository}:{sha}"


def check(repository: str, build_id: str) -> str:
    """The check of a build that is not for a pull request."""
    return f"check:{repository}:{build_id}"


def commit(repository: str, sha: str) -> str:
    """The builds and checks of a pull request's or merge group's head.

    Messages: {"pull": a number}, {"queue": a merge queue's branch}, or READ.
    """
    return f"commit:{repository}:{sha}"


def pull(repository: str, number: int) -> str:
    """Which commit is a pull request's head. Message: {"sha": the one that an event named}."""
    return f"pull:{repository}:{number}"


def pulls(repository: str) -> str:
    """The pull requests and merge groups that no event told of."""
    return f"pulls:{repository}"


def command(repository: str, place: int | str) -> str:
    """The comments of one issue, or the buttons of one commit. Message: {"call": a Call}."""
    return f"command:{repository}:{place}"


def retry(repository: str, build_id: str) -> str:
    return f"retry:{repository}:{build_id}"


def follow_up(repository: str, build_id: str) -> str:
    return f"follow-up:{repository}:{build_id}"


def tracking(repository: str, channel: str) -> str:
    """A channel's tracking issue."""
    return f"tracking:{repository}:{channel}"


def cleanup(repository: str) -> str:
    return f"cleanup:{repository}"


READ = {"read": True}
"""The message that has a run read afresh."""
