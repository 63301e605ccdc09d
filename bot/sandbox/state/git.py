"""Commits and their history."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

Files = Mapping[str, str | bytes | None]
"""File changes for a commit: the new content by path, or None to delete the file."""


@dataclass(eq=False)
class FakeCommit:
    sha: str
    parent: "FakeCommit | None" = field(repr=False)
    files: dict[str, bytes] = field(repr=False)
    message: str
    author: str
    time: int

    def history(self) -> Iterator["FakeCommit"]:
        commit: FakeCommit | None = self
        while commit:
            yield commit
            commit = commit.parent

    def since(self, other: "FakeCommit | None") -> list["FakeCommit"]:
        """Return the commits in `other..self`, as git would list them, but oldest first."""
        known = set(other.history()) if other else set()
        return [commit for commit in self.history() if commit not in known][::-1]

    def merge_base(self, other: "FakeCommit") -> "FakeCommit | None":
        ahead = self.since(other)
        return ahead[0].parent if ahead else self

    def changes(self, base: "FakeCommit | None") -> dict[str, str]:
        """Each path that differs from `base`: "added", "removed" or "modified"."""
        old, new = base.files if base else {}, self.files
        return {
            path: "added" if path not in old else "modified" if path in new else "removed"
            for path in sorted(old.keys() | new.keys())
            if old.get(path) != new.get(path)
        }
