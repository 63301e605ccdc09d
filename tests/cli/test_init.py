import tomllib

import jsonschema
import pytest
import yaml

from bot.examples import example
from bot.policy.load import load_policy
from tests.support.examples import ROOT
from tests.support.policies import POLICY, changed

POLICY_FILE, WORKFLOW_FILE = ".github/wheelgate.toml", ".github/workflows/wheels.yml"


def test_without_options_it_writes_the_examples(wheelgate, tmp_path):
    assert wheelgate("init", tmp_path).status == 0

    assert (tmp_path / POLICY_FILE).read_text() == example("minimal.toml")
    assert (tmp_path / WORKFLOW_FILE).read_text() == example("wheels.yml")
    assert len([line for line in example("minimal.toml").split("\n") if line[:1] not in "#"]) < 25


def test_options_reach_both_files_and_doctor_finds_nothing(wheelgate, tmp_path):
    names = ["--package", "Example.Wheels", "--bucket", "s3://linux/", "--url", "http://cdn/x/"]
    matrix = ["--families", "cu12.8, gfx110X-all", "--platform", "windows", "--platform", "linux"]
    assert wheelgate("init", tmp_path, *names, *matrix, "--python", "3.13t").status == 0

    policy = load_policy((tmp_path / POLICY_FILE).read_text())
    channel = policy.channels["nightly"]
    assert policy.families["cu12.8"].runners == {p: f"{p}-cu12.8" for p in ("windows", "linux")}
    assert [(w.platform, w.packages, w.require_evidence) for w in policy.workflows.values()] == [
        ("windows", ("example-wheels",), True),
        ("linux", ("example-wheels",), True),
    ]
    assert (channel.python, channel.release_url) == (("3.13t",), "http://cdn/x/nightly/")
    environ = yaml.safe_load((tmp_path / WORKFLOW_FILE).read_text())["env"]
    assert environ["STAGING"] == channel.staging == "s3://linux/staging/"
    assert (environ["PACKAGE"], environ["STAGING_URL"]) == (
        "example-wheels",
        "http://cdn/x/staging/",
    )
    assert wheelgate("doctor", "--checkout", tmp_path, "--json").json["findings"] == []


@pytest.mark.parametrize("name", [POLICY_FILE, WORKFLOW_FILE])
def test_if_either_file_exists_neither_is_written(wheelgate, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text("mine")

    result = wheelgate("init", tmp_path)

    assert (result.status, name in result.err) == (1, True)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--package", 'a"b', "project's name"),
        ("--bucket", "Acme/wheels", "bucket's name"),
        ("--bucket", "wheels.acme.example", "Give --url"),
        ("--url", "https://x/${{secrets.A}}", "--url takes"),
        ("--families", ";", "names no family"),
        ("--families", 'a"', "not a name"),
        ("--platform", "windos", "Did you mean 'windows'"),
        ("--python", "3", "not a Python version"),
        ("--ref", "a b", "not a ref"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(wheelgate, tmp_path, option, value, cause):
    result = wheelgate("init", tmp_path, option, value)

    assert (result.status, cause in result.err) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_the_committed_schema_is_current(wheelgate):
    committed = (ROOT / "config" / "policy.schema.json").read_text()
    is_current = wheelgate("schema").out == committed
    assert is_current, "Run: wheelgate schema > config/policy.schema.json"


def test_the_schema_takes_good_policies_and_marks_a_misspelt_key(wheelgate):
    schema = wheelgate("schema").json
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)

    for text in (POLICY, example("minimal.toml"), example("therock.toml")):
        validator.validate(tomllib.loads(text))
    assert not validator.is_valid(tomllib.loads(changed("test_steps", "test_step")))
