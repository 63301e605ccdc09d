"""Handles renames and transfers of repositories, which change the name and keep the id.

A renamed repository's work waits until the server's config has the new name, and all data stored
under its former names has moved to the new one.
"""

from collections.abc import Collection, Mapping
from typing import Any

from bot.config import ServerConfig
from bot.db import moving
from bot.db.database import Database
from bot.db.notes import Kind
from bot.errors import Unavailable
from bot.github.app import App
from bot.github.errors import GitHubRefused, Unanswered, suppress_status
from bot.logs import log
from bot.model import Model
from bot.work.queue import Transaction


class Identity(Model):
    """The GitHub id of the repository with a certain name, and its earlier or later names."""

    id: int
    private: bool = True
    """Whether the repository is private. Only kept up to date while `renamed_to` is set."""
    renamed_to: str | None = None
    former_names: tuple[str, ...] = ()


IDENTITIES = Kind(moving.IDENTITY, Identity)


class Renamed(Unavailable):
    """A repository was renamed or transferred, and the server's config has its old name."""

    def __init__(self, old: str, new: str) -> None:
        self.new = new
        self.fact = f"{old} was renamed or transferred, and is now {new}. Its work waits."
        self.remedy = (
            f'In the server config, change [repositories."{old}"] to [repositories."{new}"], and '
            "restart the server. Builds, holds and receipts carry over."
        )
        if old.partition("/")[0] != new.partition("/")[0]:
            self.remedy += f" The App must be installed on {new}."
        super().__init__(f"{self.fact} {self.remedy}")


class Names:
    """Tracks repositories by their GitHub ids, to notice renames and move the stored data."""

    def __init__(self, config: ServerConfig, db: Database, app: App) -> None:
        self._served, self._db, self._app = config.repositories, db, app
        self._asked: set[str] = set()
        """The repository names that this process has looked up on GitHub."""

    async def known(self, name: str) -> Identity | None:
        return await self._db.notes.get(IDENTITIES, name)

    async def former(self, repository: str) -> tuple[str, ...]:
        known = await self.known(repository)
        return known.former_names if known else ()

    async def served_as(self, repository_id: int) -> str | None:
        """Return the server config's name for the repository with this id, even if outdated."""
        known = await self._db.notes.by_scope(IDENTITIES)
        same = [name for name in self._served if name in known and known[name].id == repository_id]
        return min(same, key=lambda name: bool(known[name].renamed_to), default=None)

    async def require(self, repository: str) -> Identity:
        """Return a repository's stored identity, fetching it from GitHub if it is missing.

        Raises Renamed if the server's config has an outdated name for the repository.
        """
        known = await self.known(repository)
        if known is None or (known.renamed_to and repository not in self._asked):
            await self.confirm(repository)
            return await self.require(repository)
        if known.renamed_to:
            raise Renamed(repository, known.renamed_to)
        return known

    async def confirm(self, repository: str) -> Any:
        """Fetch a repository from GitHub and record its id. Raises Renamed if it has a new name."""
        known, about = await self.known(repository), await self._app.about(repository)
        if known and known.id != about["id"]:
            about = await self._displaced(repository, known) or about
        name = about["full_name"].lower()
        if name != repository:
            before = known if known and known.id == about["id"] else Identity(id=about["id"])
            now = before.replace(renamed_to=name, private=about["private"])
            if now != known:
                await self._db.notes.put(IDENTITIES, repository, "", now)
            self._asked.add(repository)
            renamed = Renamed(repository, name)
            log.error("repository renamed", old=repository, new=name, remedy=renamed.remedy)
            raise renamed
        if known is None or known.renamed_to or known.id != about["id"]:
            former = await self._find_former(repository, about["id"])
            await self.carry_over(repository, about["id"], former)
        self._asked.add(repository)
        return about

    async def recheck(self, name: str) -> None:
        """After a redirect or a 404 from GitHub, raise Renamed if the repository was renamed."""
        if name in self._served:
            try:
                await self.confirm(name)
            except (GitHubRefused, Unanswered) as error:
                # The caller would mistake these errors for the result of its own request.
                raise Unavailable(str(error)) from error

    async def leads_to(self, name: str, repository: str, repository_id: int) -> bool:
        """Ask GitHub whether `name` is, or redirects to, the repository with `repository_id`."""
        github = await self._app.repository(repository, shadow=True)
        with suppress_status(403, 404, 451):
            return bool((await github.api.getitem(f"/repos/{name}"))["id"] == repository_id)
        # A refusal shows that `name` is a different repository only if ours is still readable.
        await github.get()
        return False

    async def forward(self, name: str) -> bool:
        """Move the data under a repository's former name to its name in the server's config.

        Returns False if `name` is not a former name of any repository in the config.
        """
        for repository in self._served:
            if await self.known(repository) is None:
                await self.require(repository)
        known = await self.known(name)
        if known is None or (served := await self.served_as(known.id)) is None:
            return False
        await self.require(served)
        await self.carry_over(served, known.id, [name])
        return True

    async def carry_over(
        self, repository: str, repository_id: int, former: Collection[str]
    ) -> None:
        """Record a repository's former names and move their data, in one transaction."""
        notes = self._db.notes

        def change(tx: Transaction) -> None:
            # Lock this note, so that only one replica at a time moves the data.
            notes.add_in(tx, IDENTITIES, repository, "", Identity(id=repository_id))
            notes.get_locked_in(tx, IDENTITIES, repository, "")
            known = notes.by_scope_in(tx.db, IDENTITIES)
            now = _merged_identity(repository, repository_id, former, known)
            notes.put_in(tx, IDENTITIES, repository, "", now)
            for name in former:
                moving.move(tx, name, repository)
                if name not in known or known[name].id == repository_id:
                    left = known.get(name, now).replace(renamed_to=repository)
                    notes.put_in(tx, IDENTITIES, name, "", left)

        await self._db.work.commit(change)
        if former:
            log.info("repository carried over", old=sorted(former), new=repository)

    async def _find_former(self, repository: str, repository_id: int) -> list[str]:
        """Find a repository's former names in the database. GitHub resolves names with no id."""
        known = await self._db.notes.by_scope(IDENTITIES)
        names = await self._db.connections.read(moving.names_in_use)
        former = [name for name, identity in known.items() if identity.id == repository_id]
        for name in sorted(names - known.keys() - {repository}):
            if await self.leads_to(name, repository, repository_id):
                former.append(name)
        return [name for name in former if name != repository]

    async def _displaced(self, name: str, known: Identity) -> Any:
        """Fetch the repository that had `name` before another repository took that name.

        Returns None if it was deleted, or if its data has already moved to its new name.
        """
        successor = await self.known(known.renamed_to) if known.renamed_to else None
        if successor and name in successor.former_names:
            return None
        github = await self._app.repository(name, shadow=True)
        with suppress_status(404):
            return await github.api.getitem(f"/repositories/{known.id}")
        return None


def _merged_identity(
    name: str, repository_id: int, former: Collection[str], known: Mapping[str, Identity]
) -> Identity:
    """Build a repository's `Identity`, listing every former name that is known for its id."""
    own = [known[n] for n in (name, *former) if n in known and known[n].id == repository_id]
    names = {*former, *(old for identity in own for old in identity.former_names)} - {name}
    return Identity(id=repository_id, former_names=tuple(sorted(names)))
