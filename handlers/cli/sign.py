"""The `wheelgate sign` command, which signs the receipts of past releases.

With --policy it needs only the signing key and the release stores.
"""

from typing import Annotated

import typer

from bot.errors import BadInput, Refused
from bot.index.records import find_publications
from bot.settings import Settings
from bot.signing.envelope import signer_of, write_summary
from handlers.cli import options
from handlers.cli.records import OptionalPolicy, chosen_policy, destinations


def sign(
    receipts: Annotated[list[str], typer.Argument(help="Receipts' ids, or runs.")],
    policy_file: OptionalPolicy = None,
    repository: options.RepositoryName = None,
) -> None:
    """Write a new signed summary for each given receipt in the release store.

    The server signs its own releases. Use this for earlier releases, or after changing the key.
    """
    if (signer := signer_of(Settings())) is None:
        raise BadInput("There is no key. Set WHEELGATE_SIGNING_KEY or WHEELGATE_SIGNING_KEY_FILE.")
    stores = destinations(chosen_policy(policy_file, repository, writes=True))
    found = [find_publications(stores, [name]) for name in receipts]
    if unfinished := [item.receipt.id for _, some in found for item in some if not item.finished]:
        raise Refused(f"Promotion {unfinished[0]} never finished, so it has no receipt to sign.")
    for destination, some in found:
        for publication in some:
            typer.echo(write_summary(signer, destination.home, publication.receipt))
