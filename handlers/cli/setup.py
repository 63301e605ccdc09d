"""The `wheelgate setup` command, which registers the GitHub App and saves its credentials."""

import asyncio
import os
import re
import secrets
import shlex
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bot.errors import BadInput, Refused, Unavailable
from bot.github.registration import Registered
from bot.settings import Settings
from handlers.web.setup import AppRequest, install_url, serving

ENV_FILE, KEY_FILE = ".env", "wheelgate.pem"
MAX_NAME = 34


async def setup(
    url: Annotated[str, typer.Option(help="Where GitHub will reach `wheelgate serve`.")],
    org: Annotated[
        str | None, typer.Option(help="The organization that owns the App. Default: you.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The App's name, unique on GitHub.")] = None,
    directory: Annotated[Path, typer.Option(help="Where to keep the credentials.")] = Path(),
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.")] = 0,
    wait: Annotated[int, typer.Option(min=1, help="Seconds to wait for the browser.")] = 3600,
) -> None:
    """Register the GitHub App in your browser, and write its credentials to .env and wheelgate.pem,
    for you alone to read. For Enterprise Server, set WHEELGATE_GITHUB_URL first."""
    if not re.fullmatch(r"https?://[\w.-]+(:\d+)?(/[^\s?#]*)?", url):
        raise BadInput(f"--url takes an address like https://gate.example.com, not {url[:80]!r}.")
    if org is not None and not re.fullmatch(r"\w[\w-]*", org, re.ASCII):
        raise BadInput(f"--org takes an organization's login, not {org[:80]!r}.")
    if name is not None and not 0 < len(name) <= MAX_NAME:
        raise BadInput(f"--name must have 1 to {MAX_NAME} characters.")
    name = name or f"wheelgate-{org or secrets.token_hex(3)}"[:MAX_NAME]
    webhook_url = url.rstrip("/").removesuffix("/webhook") + "/webhook"
    wanted = AppRequest(Settings().github_url, org, name, webhook_url)
    save = partial(_save, _prepare_directory(directory), wanted.github_url)
    async with serving(wanted, port, save) as pages:
        typer.echo(f"Open this in a browser on this machine: {pages.url}")
        try:
            app = await asyncio.wait_for(pages.done, wait)
        except TimeoutError:
            raise Unavailable(f"No App was registered in {wait} s. Run setup again.") from None
    typer.echo(f"Install the App on your repository: {install_url(app)}")
    typer.echo("Then write server.toml beside the credentials, as in docs/getting-started.md.")
    typer.echo(f"In that directory, run: set -a; . ./{ENV_FILE}; set +a; wheelgate doctor")


def _prepare_directory(directory: Path) -> Path:
    """Create the directory for the App's credentials, and check that they can be saved there.

    This comes before registration, since GitHub gives the credentials only once.
    """
    directory = directory.absolute()
    if re.search(r"[\n\r]|\\[nt]", directory.as_posix()):
        raise BadInput(f"An env file cannot name {str(directory)!r}. Choose another --directory.")
    if taken := _existing_credentials(directory):
        raise Refused(f"{taken} exists, and is left as it is. Choose another --directory.")
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise BadInput(f"Cannot write in {directory}: {error.strerror}.") from None
    return directory


def _existing_credentials(directory: Path) -> Path | None:
    return next(filter(os.path.lexists, (directory / ENV_FILE, directory / KEY_FILE)), None)


def _save(directory: Path, github_url: str, app: Registered) -> None:
    # If credential files have appeared since the first check, use a new subfolder to keep them.
    folder = directory
    if _existing_credentials(directory):
        folder = Path(tempfile.mkdtemp(prefix="app-", dir=directory))
    variables = {
        "WHEELGATE_APP_ID": str(app.id),
        "WHEELGATE_PRIVATE_KEY_FILE": (folder / KEY_FILE).as_posix(),
        "WHEELGATE_WEBHOOK_SECRET": app.webhook_secret or secrets.token_hex(20),
        "WHEELGATE_GITHUB_URL": github_url,
        "WHEELGATE_CONFIG": (directory / "server.toml").as_posix(),
    }
    _write_private(folder / KEY_FILE, app.pem)
    lines = (f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    _write_private(folder / ENV_FILE, "".join(lines))
    typer.echo(f"Wrote {folder / ENV_FILE} and {folder / KEY_FILE}. Keep them out of git.")
    if not app.webhook_secret:
        typer.echo(f"GitHub made no webhook secret. Put that of {ENV_FILE} in the App's settings.")


def _write_private(path: Path, text: str) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
    except OSError as error:
        raise Unavailable(f"Cannot write {path}: {error.strerror}.") from None
