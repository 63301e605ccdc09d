import asyncio
import re

from bot.sandbox import GitHub
from tests.support.policies import POLICY


async def test_a_run_with_no_records_and_no_job_patterns_is_not_asked_for_its_url(
    wheelgate, tmp_path, monkeypatch
):
    (policy := tmp_path / "policy.toml").write_text(re.sub(r"(?m)^(build|test)_job .*", "", POLICY))
    async with GitHub() as github:
        run = github.add_repository("acme/wheels").start_run("build.yml")
        monkeypatch.setenv("WHEELGATE_GITHUB_URL", github.url)
        monkeypatch.delenv("GITHUB_TOKEN", raising=False)
        flags = ("--policy", policy, "--channel=nightly", "--workflow=linux")
        result = await asyncio.to_thread(wheelgate, "verdict", run.html_url, *flags)

    assert result.status == 2
    assert f"Run {run.id} has no records" in result.err
    assert "URL" not in result.err
