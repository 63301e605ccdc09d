"""The URLs that `wheelgate stage` refuses before it writes anything."""

import pytest

from handlers.job.main import run
from tests.support.installs import write_wheel


@pytest.mark.parametrize(
    ("path", "flags", "advice"),
    [
        ("", "--url http://u:secret@127.0.0.1/", "without a password"),
        ("", "--url http://u:secret@127.0.0.1/{cuda}/", "without a password"),
        ("", "--url http://127.0.0.1/?token=secret", "without a password, query"),
        ("{python}/", "--python 3.12;3.13", "as in --python 3.12."),
        ("{ref}/", "", "cannot hold the ref"),
    ],
)
def test_a_refused_url_comes_with_advice(tmp_path, monkeypatch, capsys, path, flags, advice):
    monkeypatch.chdir(tmp_path)
    for name, value in {"REPOSITORY": "acme/wheels", "RUN_ID": "7", "RUN_ATTEMPT": "1"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    write_wheel(tmp_path / "dist", "torch", {"torch.py": ""})
    cell = "--platform linux --python 3.12 --ref main --manifest records/"
    store = f"{tmp_path.as_uri()}/staging/{path}"

    assert run(["stage", "dist", "--to", store, *cell.split(), *flags.split()]) == 2

    said = capsys.readouterr().err
    assert advice in said
    assert "secret" not in said
    assert [each.name for each in tmp_path.iterdir()] == ["dist"]
