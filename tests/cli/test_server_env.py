import pytest

from tests.support.examples import ROOT


@pytest.mark.parametrize(
    "command",
    ["hold nightly --reason=Broken", "build --channel nightly", "history --channel nightly"],
)
def test_commands_refuse_to_run_without_the_servers_database(
    wheelgate, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WHEELGATE_CONFIG", str(ROOT / "config" / "server.toml"))
    monkeypatch.delenv("DATABASE_URL", raising=False)

    result = wheelgate(*command.split())

    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert f"There is no database at {tmp_path / 'wheelgate.sqlite'}" in result.err


def test_doctor_without_an_environment_suggests_loading_it_or_checkout(wheelgate, monkeypatch):
    monkeypatch.delenv("WHEELGATE_CONFIG", raising=False)

    result = wheelgate("doctor")

    assert result.status == 2
    assert ".env" in result.err
    assert "--checkout" in result.err
