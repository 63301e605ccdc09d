import json
import re
import shlex
import subprocess
import tomllib
from fnmatch import fnmatchcase

import jsonschema
import pytest
import yaml

from bot.examples import example
from bot.policy.load import load_policy
from bot.policy.patterns import fill
from bot.policy.plan import Selection, plan_runs
from tests.support.examples import ROOT, commands
from tests.support.policies import POLICY, changed
from tests.support.runner import expand

POLICY_FILE, WORKFLOW_FILE = ".github/wheelgate.toml", ".github/workflows/wheels.yml"
CELL_FILE, IAM = ".github/workflows/wheels-cell.yml", ".github/wheelgate-iam"
ACTION = f"--action=Big-Co/gate@{'ab' * 20}"
[*_, EXTENSION] = commands("getting-started.md", "init")


def policy_in(folder):
    return load_policy((folder / POLICY_FILE).read_text())


def iam_in(folder, name):
    return json.loads((folder / IAM / f"{name}.json").read_text())["Statement"]


def environment(folder, cell):
    """The cell workflow's `env`, as one cell sees it."""
    environ = yaml.safe_load((folder / CELL_FILE).read_text())["env"]
    return {name: expand(text, {"inputs.cell": json.dumps(cell)}) for name, text in environ.items()}


def test_init_without_options_writes_the_examples(wheelgate, tmp_path):
    result = wheelgate("init", tmp_path)

    assert (tmp_path / POLICY_FILE).read_text() == example("minimal.toml")
    assert (tmp_path / WORKFLOW_FILE).read_text() == example("wheels.yml")
    assert (tmp_path / CELL_FILE).read_text() == example("wheels-cell.yml")
    assert len([line for line in example("minimal.toml").split("\n") if line[:1] not in "#"]) <= 25
    written = {path.name for path in (tmp_path / IAM).iterdir()}
    assert written == {x.name for x in (ROOT / "config" / "iam").iterdir()} - {"retention.json"}
    assert "put your repository in place of acme/wheels" in result.out
    assert "put your AWS account in place of 111122223333" in result.out


def test_the_suggested_doctor_command_works_without_an_app(wheelgate, tmp_path):
    (folder := tmp_path / "my project").mkdir()
    command = re.search(r"run `wheelgate (.*?)`", wheelgate("init", folder, ACTION).out)[1]

    result = wheelgate(*shlex.split(command))

    assert (result.status, result.out.splitlines()[0]) == (0, str(folder))
    assert "ships each ref's one cell by itself" in result.out


def test_options_reach_the_files_and_doctor_finds_nothing(wheelgate, tmp_path):
    names = ["--package", "Example.Wheels", "--bucket", "s3://linux/", "--url", "http://cdn/x/"]
    matrix = ["--families", "cu12.8, gfx110X-all", "--platform", "windows", "--platform", "linux"]
    more = ["--python", "3.13t", "--scope", "cell", ACTION]
    assert wheelgate("init", tmp_path, *names, *matrix, *more).status == 0

    policy = policy_in(tmp_path)
    channel, [workflow] = policy.channels["nightly"], policy.workflows.values()
    assert policy.families["cu12.8"].runners == {p: f"{p}-cu12.8" for p in ("windows", "linux")}
    assert (workflow.platforms, channel.scope) == (("windows", "linux"), "cell")
    assert workflow.packages == workflow.must_install == ("example-wheels",)
    assert (channel.python, channel.release_url) == (("3.13t",), "http://cdn/x/nightly/")
    assert channel.staging == "s3://linux/staging/"
    text = (tmp_path / CELL_FILE).read_text()
    for part in ('PACKAGE: "example-wheels"', '"s3://linux/$FOLDER/"', '"http://cdn/x/$FOLDER/"'):
        assert part in text
    assert 'MODULE: "example_wheels"' in text
    used = re.findall(rf"uses: Big-Co/gate/config/(.*)@{'ab' * 20}\n", text)
    assert used == ["action", "action/upload"] * 2
    assert wheelgate("doctor", "--checkout", tmp_path, "--json").json["findings"] == []


def test_the_guides_extension_plans_one_run_on_four_platforms(wheelgate, tmp_path):
    assert wheelgate(*EXTENSION, tmp_path).status == 0
    policy = policy_in(tmp_path)
    [run] = plan_runs(policy, "release", Selection(["v1.0"]))

    runs_on = yaml.safe_load((tmp_path / CELL_FILE).read_text())["jobs"]["build"]["runs-on"]
    cells = json.loads(run.inputs["matrix"])["include"]
    machines = {x["platform"]: expand(runs_on, {"inputs.cell": json.dumps(x)}) for x in cells}
    assert len(cells) == 16
    assert machines == {
        "linux": "ubuntu-latest",
        "linux-aarch64": "ubuntu-24.04-arm",
        "windows": "windows-latest",
        "macos": "macos-latest",
    }
    assert list(policy.channels) == ["release", "pulls"]
    assert policy.channels["release"].release == "s3://acme-wheels/release/cuda{cuda}/"
    assert policy.channels["pulls"].release is None
    assert wheelgate("doctor", "--checkout", tmp_path, "--json").json["findings"] == []


@pytest.mark.parametrize(
    ("region", "host", "partition"),
    [
        ("us-east-1", "s3.us-east-1.amazonaws.com", "aws"),
        ("il-central-1", "s3.il-central-1.amazonaws.com", "aws"),
        ("us-gov-west-1", "s3.us-gov-west-1.amazonaws.com", "aws-us-gov"),
        ("cn-north-1", "s3.cn-north-1.amazonaws.com.cn", "aws-cn"),
    ],
)
def test_the_bucket_is_addressed_in_its_own_region(wheelgate, tmp_path, region, host, partition):
    result = wheelgate("init", tmp_path, "--bucket=ours", "--region", region, "--release-days=9")

    assert (result.status, "--region" in result.out) == (0, False)
    assert policy_in(tmp_path).channels["nightly"].release_url == f"https://ours.{host}/nightly/"
    workflow = (tmp_path / CELL_FILE).read_text()
    assert f'--url "https://ours.{host}/$FOLDER/"' in workflow
    assert f"aws-region: {region}\n" in workflow
    assert "AWS_REGION" not in workflow
    iam = "".join(path.read_text() for path in (tmp_path / IAM).iterdir())
    assert set(re.findall("arn:(.*?):", iam)) == {partition}


def test_without_a_region_init_warns_that_the_url_fails_in_newer_regions(wheelgate, tmp_path):
    assert "write the files again with --region" in wheelgate("init", tmp_path).out


def test_on_windows_the_secret_key_is_one_that_git_bash_leaves_alone():
    steps = yaml.safe_load(example("wheels-cell.yml"))["jobs"]["build"]["steps"]
    [given] = (step["with"] for step in steps if "aws-credentials" in step.get("uses", ""))

    assert given["special-characters-workaround"] == "${{ runner.os == 'Windows' }}"


def test_without_an_action_init_and_doctor_both_say_what_to_fill_in(wheelgate, tmp_path):
    assert "wheels-cell.yml cannot run yet" in wheelgate("init", tmp_path).out

    doctor = wheelgate("doctor", "--checkout", tmp_path, "--json")

    [finding] = doctor.json["findings"]
    assert (doctor.status, finding["code"]) == (1, "action_unset")


@pytest.mark.parametrize(
    ("instead", "jobs"), [("acme/other@", ["build", "test"]), ("actions/upload-artifact@", [])]
)
def test_doctor_sees_records_that_no_step_uploads(wheelgate, tmp_path, instead, jobs):
    wheelgate("init", tmp_path, ACTION)
    path = tmp_path / CELL_FILE
    path.write_text(path.read_text().replace("Big-Co/gate/config/action/upload@", instead))

    findings = wheelgate("doctor", "--checkout", tmp_path, "--json").json["findings"]

    assert [(each["code"], each["message"].split("'")[1]) for each in findings] == [
        ("records_not_uploaded", job) for job in jobs
    ]


def test_only_the_build_job_can_assume_a_role_and_the_actions_steps_have_no_name():
    jobs = yaml.safe_load(example("wheels-cell.yml"))["jobs"]

    assert [name for name, job in jobs.items() if "id-token" in job["permissions"]] == ["build"]
    steps = [step for job in jobs.values() for step in job["steps"]]
    assert [x.get("name") for x in steps if "/config/action" in x.get("uses", "")] == [None] * 4


def test_doctor_sees_a_matrix_that_cancels_its_other_jobs(wheelgate, tmp_path):
    wheelgate("init", tmp_path, ACTION)
    for path in (tmp_path / WORKFLOW_FILE, tmp_path / CELL_FILE):
        path.write_text(path.read_text().replace("fail-fast: false", ""))

    findings = wheelgate("doctor", "--checkout", tmp_path, "--json").json["findings"]

    assert [each["code"] for each in findings] == ["fail_fast", "fail_fast"]


@pytest.mark.parametrize(
    ("options", "linux", "macos", "external"),
    [
        ("", ("", ""), ("", ""), True),
        ("--torch 2.8.0", ("torch==2.8.0", ""), ("torch==2.8.0", ""), True),
        ("--torch-index http://t/", ("torch", "http://t/"), ("torch", "http://t/"), False),
        ("--torch-index linux=http://t/", ("torch", "http://t/"), ("torch", ""), True),
        (
            "--axis torch=2.9.1 --axis cuda=130 --torch-index http://t/{torch}/cu{cuda}/ "
            "--torch-index macos=http://t/cpu/",
            ("torch==2.9.1", "http://t/2.9.1/cu130/"),
            ("torch==2.9.1", "http://t/cpu/"),
            False,
        ),
    ],
)
def test_each_cell_installs_torch_from_the_index_that_the_policy_checks_pins_against(
    wheelgate, tmp_path, options, linux, macos, external
):
    platforms = ["--platform=linux", "--platform=macos"]
    assert wheelgate("init", tmp_path, *platforms, *options.split()).status == 0
    policy = policy_in(tmp_path)
    workflow, [run] = policy.workflows["wheels"], plan_runs(policy, "nightly", Selection(["main"]))

    for cell, expected in zip(run.cells, (linux, macos), strict=True):
        environ = environment(tmp_path, cell.cell.values)
        assert (environ["TORCH"], environ["TORCH_INDEX"]) == expected
        assert expected[1] in ["", *(fill(each, cell.cell.values) for each in workflow.pins_from)]
    assert workflow.external == ("torch",) * external


@pytest.mark.parametrize(
    ("families", "platforms", "expected"),
    [
        ("sm80;gfx942", "linux macos", {"sm80": "linux", "gfx942": "linux", "mps": "macos"}),
        ("sm80;mps", "linux macos", {"sm80": "linux", "mps": "macos"}),
        ("cpu;sm80", "linux macos", {"cpu": "linux macos", "sm80": "linux"}),
        ("sm80", "macos", {"mps": "macos"}),
        ("mps", "linux", {"mps": "linux"}),
    ],
)
def test_macos_gets_no_nvidia_or_amd_family(wheelgate, tmp_path, families, platforms, expected):
    flags = [f"--platform={each}" for each in platforms.split()]
    assert wheelgate("init", tmp_path, "--families", families, *flags).status == 0

    written = policy_in(tmp_path).families
    assert {name: " ".join(family.runners) for name, family in written.items()} == expected


@pytest.mark.parametrize(
    "origin", ["git@host.example:Big-Co/My.Ops.git", "https://me:pw@host.example/Big-Co/My.Ops"]
)
def test_the_iam_files_are_for_the_checkouts_own_repository(wheelgate, tmp_path, origin):
    head = "symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk"
    for command in ("init -q", f"remote add origin {origin}", head):
        subprocess.run(["git", "-C", tmp_path, *command.split()], check=True)
    (tmp_path / "test").mkdir()
    options = ["--bucket", "ops", "--account", "123456789012", "--tags", "v*", "--ref", "trunk"]

    result = wheelgate("init", tmp_path, *options)

    assert (result.status, "in place of" in result.out) == (0, False)
    assert policy_in(tmp_path).sources["tags"].repository == "Big-Co/My.Ops"
    assert 'TESTS: "test"' in (tmp_path / CELL_FILE).read_text()
    written = "".join(path.read_text() for path in (tmp_path / IAM).iterdir())
    assert not re.search("acme|example|1111", written)

    def writes(name):
        allowed = (s for s in iam_in(tmp_path, name) if "s3:PutObject" in s["Action"])
        return [arn.removeprefix("arn:aws:s3:::") for s in allowed for arn in s["Resource"]]

    assert writes("bot") == ["ops/nightly/*", "ops/release/*"]
    assert writes("build") == ["ops/staging/big-co/my.ops/*"]
    assert writes("pulls") == ["ops/pulls/big-co/my.ops/*"]

    def roles(subject):
        return [name for name in ("build", "pulls") if trusts(name, subject)]

    def trusts(name, subject):
        [patterns] = iam_in(tmp_path, f"{name}-trust")[0]["Condition"]["StringLike"].values()
        return any(fnmatchcase(subject, pattern) for pattern in patterns)

    for repo in ("repo:Big-Co/My.Ops", "repo:Big-Co@12/My.Ops@345"):
        assert roles(f"{repo}:ref:refs/heads/trunk") == ["build", "pulls"]
        assert roles(f"{repo}:ref:refs/heads/trunk2") == roles(f"{repo}:pull_request") == ["pulls"]
    for other in ("Big-Co/My.Ops2", "Big-Co2@12/My.Ops@345", "Big-Co@12/other@345"):
        assert roles(f"repo:{other}:ref:refs/heads/trunk") == []


@pytest.mark.parametrize("name", [POLICY_FILE, WORKFLOW_FILE, f"{IAM}/pulls-trust.json"])
def test_if_one_file_exists_none_is_written(wheelgate, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text("mine")

    result = wheelgate("init", tmp_path)

    assert (result.status, name in result.err) == (1, True)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--package", 'a"b', "project's name"),
        ("--action", "acme/wheelgate@main", "full SHA"),
        ("--action", f"acme/wheelgate/config/action@{'a' * 40}", "OWNER/wheelgate@COMMIT"),
        ("--bucket", "Acme/wheels", "bucket's name"),
        ("--bucket", "wheels.acme.example", "Give --url"),
        ("--region", "Frankfurt", "--region takes"),
        ("--region", "eu-west-1\n", "--region takes"),
        ("--url", "https://x/${{secrets.A}}", "--url takes"),
        ("--families", ";", "names no family"),
        ("--families", 'a"', "not a name"),
        ("--platform", "windos", "Did you mean 'windows'"),
        ("--python", "3", "not a Python version"),
        ("--ref", "a b", "not a ref"),
        ("--axis", "cuda", "--axis takes"),
        ("--axis", "cuda=$(id)", "not a name"),
        ("--axis", "python=3.12", "with --python"),
        ("--axis", "family=a", "family"),
        ("--axis", "tests=a", "tests"),
        ("--axis", "torch=new", "not a version of torch"),
        ("--axis", "n=" + ",".join(map(str, range(257))), "256"),
        ("--torch", '2.8"', "not a version of torch"),
        ("--torch-index", "http://t/cu{cuda}", "Give --axis cuda="),
        ("--torch-index", "http://t/'", "--torch-index takes"),
        ("--torch-index", "macos=http://t/", "Unknown platform of this matrix"),
        ("--tags", "v*", "Give --repository"),
        ("--repository", "acme", "owner/name"),
        ("--branch", "*", "not a ref"),
        ("--account", "12", "12 digits"),
        ("--installer", "conda", "Unknown installer"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(wheelgate, tmp_path, option, value, cause):
    result = wheelgate("init", tmp_path, option, value)

    assert (result.status, cause in result.err) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_no_server_writes_a_policy_and_one_workflow_in_which_one_job_may_publish(
    wheelgate, tmp_path
):
    assert "release.yml cannot run yet" in wheelgate("init", tmp_path, "--no-server").out

    written = {x.name: x.read_text() for x in tmp_path.rglob("*") if x.is_file()}
    assert written == {
        "wheelgate.toml": example("no-server.toml"),
        "release.yml": example("no-server.yml"),
    }
    jobs = yaml.safe_load(written["release.yml"])["jobs"]
    assert [name for name, job in jobs.items() if "id-token" in job["permissions"]] == ["publish"]
    assert not [step for step in jobs["publish"]["steps"] if "run" in step]
    assert jobs["publish"]["if"] == "${{ !cancelled() && needs.gate.result == 'success' }}"


def test_no_server_refuses_a_python_that_cannot_run_the_client(wheelgate, tmp_path):
    result = wheelgate("init", tmp_path, "--no-server", "--python=3.10", "--python=3.9")

    assert (result.status, "Python 3.9 cannot run" in result.err) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_no_server_gives_the_policy_and_the_workflow_one_matrix(wheelgate, tmp_path):
    matrix = ["--platform=macos", "--platform=linux", "--python=3.10", "--python=3.13t"]
    more = ["--package=My.Ops", "--tags=r{version}+gpu", "--torch=2.9.1", ACTION]
    assert wheelgate("init", tmp_path, "--no-server", *matrix, *more).status == 0

    policy = policy_in(tmp_path)
    channel, [workflow] = policy.channels["release"], policy.workflows.values()
    written = yaml.load((tmp_path / ".github/workflows/release.yml").read_text(), yaml.BaseLoader)
    job = written["jobs"]["wheel"]
    assert (workflow.platforms, channel.python) == (("macos", "linux"), ("3.10", "3.13t"))
    assert job["strategy"]["matrix"] == {
        "platform": ["macos", "linux"],
        "python": ["3.10", "3.13t"],
    }
    assert channel.pypi == workflow.packages == ("my-ops",)
    assert (written["on"]["push"]["tags"], job["env"]["TORCH"]) == ([r"r*\+gpu"], "torch==2.9.1")
    assert wheelgate("doctor", "--checkout", tmp_path, "--json").json["findings"] == []


@pytest.mark.parametrize(
    "option", ["--bucket=ours", "--axis=cuda=126", "--pull-requests", "--families=a", "--ref=main"]
)
def test_no_server_names_an_option_that_it_would_ignore(wheelgate, tmp_path, option):
    result = wheelgate("init", tmp_path, "--no-server", option)

    assert (result.status, f"{option.partition('=')[0]} is for the App" in result.err) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_the_committed_schema_is_current(wheelgate):
    committed = (ROOT / "config" / "policy.schema.json").read_text()
    is_current = wheelgate("schema").out == committed
    assert is_current, "Run: make docs"


def test_the_schema_takes_good_policies_and_marks_a_misspelt_key(wheelgate):
    schema = wheelgate("schema").json
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)

    for text in (POLICY, *map(example, ("minimal.toml", "extension.toml", "therock.toml"))):
        validator.validate(tomllib.loads(text))
    assert not validator.is_valid(tomllib.loads(changed("test_steps", "test_step")))


def test_release_days_sets_retention_and_delete_permission_for_nightlies_only(wheelgate, tmp_path):
    options = ["--tags", "v*", "--repository", "a/b", "--bucket", "ours", "--release-days", "30"]

    assert "Give --ref too" in wheelgate("init", tmp_path, *options).err
    wheelgate("init", tmp_path, *options, "--ref", "main")

    channels = load_policy((tmp_path / POLICY_FILE).read_text()).channels
    assert {name: x.release_days for name, x in channels.items()} == {
        "nightly": 30,
        "release": None,
    }
    [statement] = iam_in(tmp_path, "retention")
    assert {each.split("/")[1] for each in statement["Resource"]} == {"nightly"}
