"""Notes the public surface, as the modules in tests/released/surface see it."""

import asyncio

from tests.released import saved
from tests.released.calls import call
from tests.released.surface.demo import read_demo
from tests.released.surface.flags import read_commands
from tests.released.surface.policy_keys import read_keys
from tests.released.surface.reasons import read_reasons
from tests.released.surface.settings import answer
from tests.released.surface.tour import take_tour

# `serve` gets this far if it accepts every setting, since DATABASE_URL names no database.
ACCEPTED = "Cannot use the database"
STAGE = "stage dist --to s3://released/ --platform linux --python 3.12 --ref main --families a"
STAGE += " --manifest manifest.json"
REPOSITORY = 'policy = "policy.toml"\nstores = ["s3://released/"]\n'


def settings():
    """Each case, with a part of the error that it gives."""
    yield {"says": ACCEPTED}
    for name in ("CONFIG", "APP_ID", "PRIVATE_KEY", "WEBHOOK_SECRET"):
        yield {"environ": {f"WHEELGATE_{name}": None}, "says": f"WHEELGATE_{name} is not set"}
    for name in ("GITHUB_REPOSITORY", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"):
        yield {"call": STAGE, "environ": {name: None}, "says": f"{name} is not set"}
    for name, valid in {"SWEEP_SECONDS": ["1", "86400"], "LEASE_SECONDS": ["2", "3600"]}.items():
        yield {"environ": {f"WHEELGATE_{name}": "soon"}, "says": f"WHEELGATE_{name}"}
        yield from ({"environ": {f"WHEELGATE_{name}": each}, "says": ACCEPTED} for each in valid)
    for environ, says in [
        ({"WHEELGATE_PRIVATE_KEY": "{key on one line}"}, ACCEPTED),
        ({"WHEELGATE_PRIVATE_KEY": None, "WHEELGATE_PRIVATE_KEY_FILE": "key.pem"}, ACCEPTED),
        ({"WHEELGATE_GITHUB_URL": "nowhere"}, "WHEELGATE_GITHUB_URL"),
        ({"WHEELGATE_GITHUB_URL": "http://127.0.0.1:{port}/api/v3"}, ACCEPTED),
        ({"DATABASE_URL": "nowhere"}, "DATABASE_URL"),
        ({"PORT": "{port}"}, "127.0.0.1:{port}"),
        ({"PORT": "{port}", "HOST": "localhost"}, "localhost:{port}"),
    ]:
        yield {"environ": environ, "says": says}
    yield {"call": "parked", "environ": {"DATABASE_URL": None}, "says": "/wheelgate.sqlite"}
    yield {"call": "parked", "environ": {"DATABASE_URL": "sqlite:///notes.txt"}, "says": ACCEPTED}
    for config, says in [
        (REPOSITORY + "shadow = true", ACCEPTED),
        (REPOSITORY + "shadow = false", ACCEPTED),
        ('stores = ["file:///srv/wheels/"]', ACCEPTED),
        ('policy = "absent.toml"', "absent.toml"),
        ('policy = "policy.toml"', "is not under this repository's `stores`"),
    ]:
        yield {"config": config, "says": says}


def make_surface(folder):
    cases = []
    for case in settings():
        status, error = answer(folder(), case)
        assert case["says"] in error, (case, error)
        cases.append(case | {"status": status})
    plans = {}
    for channel in ("nightly", "presubmit", "fanout"):
        line = f"--channel {channel} --ref release/2.14 --json"
        plans[line] = call(f"plan --policy '{saved.FOLDER}/surface/every-key.toml' {line}").json
    files = {
        "commands": read_commands(),
        "policy-keys": read_keys(),
        "plans": plans,
        "settings": cases,
        "reasons": asyncio.run(read_reasons(folder())),
        "demo": read_demo(folder()),
        **asyncio.run(take_tour(folder())),
    }
    for name, data in files.items():
        saved.write_json(f"surface/{name}.json", data)
