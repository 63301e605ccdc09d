"""Recorded runs under the small policy, and the builds that a server would keep of them."""

from datetime import UTC, datetime, time

from bot.builds.model import Build, BuildRequest
from bot.gate.judge import judge
from bot.gate.terms import Terms
from bot.history.recorded import read_runs
from bot.history.restore import restored_facts
from bot.policy.load import load_policy, policy_hash
from tests.support.policies import adding, changed

BY_CELL = changed(
    'python = ["3.12", "3.13"]',
    'python = ["3.10", "3.12"]',
    adding("channels.fanout", 'scope = "cell"'),
)
HEADER = "night,run_id,platform,python,ref,job,families,conclusion,started_at,completed_at\n"


def cell(night="2026-08-14", run=1, python="3.10", ref="release/2.14", build="success", **tests):
    """The rows of a cell. A family's test passes unless it is given another end, or None."""
    where = f"{night},{run},linux,{python},{ref}"
    tests = {"gfx94X": "success", "gfx1151": "success"} | tests
    return f"{where},build,gfx94X;gfx1151;gfx906,{build},,\n" + "".join(
        f"{where},test,{family},{end},,\n" for family, end in tests.items() if end
    )


def read(text, policy_text=BY_CELL):
    policy = load_policy(policy_text)
    channel = policy.channels["fanout"]
    return read_runs(text, "runs.csv", policy, channel), policy, channel


def builds_of(rows, policy_text=BY_CELL):
    """Newest first."""
    runs, policy, channel = read(HEADER + rows, policy_text)
    terms = Terms(policy, channel, policy.workflows["fanout"])
    return [
        Build(
            id=f"build-{run.id}",
            repository="acme/wheels",
            channel="fanout",
            workflow="fanout",
            file="release.yml",
            policy_sha256=policy_hash(policy_text),
            state="finished" if run.finished else "running",
            created_at=datetime.combine(run.night, time(2), UTC),
            request=BuildRequest(trigger="observed"),
            run_id=run.id,
            verdict=judge(terms, restored_facts(run, terms)),
        )
        for run in reversed(runs)
    ]
