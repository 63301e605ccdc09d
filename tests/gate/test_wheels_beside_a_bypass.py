"""Without `packages`, a bypass spares only its own family's wheels from being installed."""

import pytest

from bot.gate.judge import judge
from bot.wheels.manifest import StagedFile
from tests.support import runs
from tests.support.policies import POLICY

_KEYS = ("packages", "owns", "device_extra")
NO_PACKAGES = "\n".join(line for line in POLICY.splitlines() if not line.startswith(_KEYS))


@pytest.mark.parametrize(
    ("project", "gpu_code", "codes"),
    [
        ("torchaudio", None, ["not_installed"]),
        ("kernels", ("gfx906", "gfx942"), ["not_installed"]),
        ("kernels", ("gfx906",), []),
        ("amd_torch_device_gfx906", None, []),
    ],
)
def test_only_a_bypassed_familys_wheel_may_ship_uninstalled(project, gpu_code, codes):
    manifest = runs.manifest()
    name = runs.WHEEL.replace("torch", project)
    file = StagedFile(name=name, size=1, sha256="c" * 64, etag="e", gpu_code=gpu_code)
    staged = runs.manifest(files=(*manifest.manifest.files, file))
    records = [staged, runs.evidence("gfx94X"), runs.evidence("gfx1151")]

    verdict = judge(runs.terms(NO_PACKAGES), runs.facts(runs.green(), records))

    assert [each.outcome for each in verdict.cells[0].targets][-1] == "bypassed"
    assert runs.codes(verdict) == codes
