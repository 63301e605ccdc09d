"""The commands `wheelgate why` and `wheelgate audit`, which inspect what was released.

With --policy they need only the release stores, and no database.
"""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from bot.errors import BadInput, Refused
from bot.index.audit import audit as audit_store
from bot.index.records import MAX_HOLDERS, wheel_history
from bot.known_good.audit import audit as audit_known_good
from bot.known_good.site import sites_of
from bot.markdown import plain
from bot.policy.model import Policy
from bot.policy.plan import pick
from bot.releases.explain import explain
from bot.wheels.layout import Destination
from bot.words import count
from handlers.cli import options

OptionalPolicy = Annotated[
    Path | None,
    typer.Option("--policy", metavar="FILE", help="Default: the server's policy in force."),
]
OptionalChannel = Annotated[str | None, typer.Option("--channel", help="Default: all.")]
_ALL_HELP = f"Show every receipt of a shared wheel, and not only {MAX_HOLDERS}."


def chosen_policy(policy_file: Path | None, name: str | None, *, writes: bool = False) -> Policy:
    """Load `policy_file` or, if it is None, the server's current policy for repository `name`.

    In that case, a command that `writes` to the stores is refused in shadow mode.
    """
    return options.read_policy(policy_file) if policy_file else asyncio.run(_in_force(name, writes))


def destinations(policy: Policy, channel: str | None = None) -> list[Destination]:
    """Return a channel's release store or, by default, all of them. Refuse if there is none."""
    named = pick("channel", channel, policy.channels) if channel else None
    found = [place for place in policy.destinations if not named or named.release == place.store]
    if not found:
        raise BadInput(f"{f'Channel {channel}' if channel else 'The policy'} has no release store.")
    return [named.destination] if named else found


async def _in_force(name: str | None, writes: bool) -> Policy:
    from bot.builds import policies
    from handlers.cli.server_env import server_context

    async with server_context(name) as (context, repository):
        if writes and context.in_shadow(repository):
            raise Refused(f"{repository} is in shadow mode, so nothing is written to its stores.")
        return (await policies.required(context, repository, afresh=False)).policy


def why(
    wheel: Annotated[str, typer.Argument(help="A wheel's name or URL, a version or a SHA-256.")],
    policy_file: OptionalPolicy = None,
    repository: options.RepositoryName = None,
    channel: OptionalChannel = None,
    as_json: options.AsJson = False,
    every: Annotated[bool, typer.Option("--all", help=_ALL_HELP)] = False,
) -> None:
    """Say what a released wheel was tested on, and who let it out."""
    stores = destinations(chosen_policy(policy_file, repository), channel)
    limit = None if every else MAX_HOLDERS
    histories = [wheel_history(store, wheel, limit) for store in stores]
    found = [(p, h.yanks.of(p.receipt.id)) for h in histories for p in h.publications]
    others = [receipt_id for history in histories for receipt_id in history.others]
    if not found:
        where = f" to {channel}" if channel else ""
        raise Refused(
            f"No receipt names {plain(wheel)}, so wheelgate did not release it{where}. "
            "If you think that it did, run wheelgate audit."
        )
    if as_json:
        documents: dict[str, list[object]] = {"receipts": [], "unfinished": []}
        for publication, yanks in found:
            listed = {"yanks": [yank.model_dump(mode="json") for yank in yanks]}
            document = publication.receipt.model_dump(mode="json") | listed
            documents["receipts" if publication.finished else "unfinished"].append(document)
        options.print_json({**documents, "other_receipts": others})
    else:
        texts = [explain(p.receipt, wheel, yanks, finished=p.finished) for p, yanks in found]
        more = [f"{count(len(others), 'more receipt')} between these name it. --all shows them."]
        typer.echo("\n\n".join(texts + (more if others else [])))
    if not any(publication.finished for publication, _ in found):
        raise typer.Exit(1 if all(yanks and yanks[-1].yanked for _, yanks in found) else 3)


def audit(
    policy_file: OptionalPolicy = None,
    repository: options.RepositoryName = None,
    channel: OptionalChannel = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Repair pages and sidecars.")] = False,
    deep: Annotated[bool, typer.Option("--deep", help="Read and hash every file.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Check each release store against its receipts and index pages, and each known-good index
    against its records and the staged files.

    It exits with 1 if any fault is left unrepaired.
    """
    policy = chosen_policy(policy_file, repository, writes=rebuild)
    stores = destinations(policy, channel)
    sites = [site for site in sites_of(policy) if channel in (None, site.name)]
    external = [name for workflow in policy.workflows.values() for name in workflow.external]
    findings = [
        finding
        for store in stores
        for finding in audit_store(store, rebuild=rebuild, deep=deep, external=external)
    ]
    findings += [f for site in sites for f in audit_known_good(site, rebuild=rebuild, deep=deep)]
    if as_json:
        options.print_json({"findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            typer.echo(plain(finding.message, 2000))
        where = count(len(stores), "release store")
        where += f" and {count(len(sites), 'known-good store')}" if sites else ""
        typer.echo(f"{count(len(findings), 'finding')} in {where}.")
    raise typer.Exit(0 if all(finding.repaired for finding in findings) else 1)
