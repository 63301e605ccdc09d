"""Evidence from the Action's `shadow` input counts only for a server in shadow mode."""

import pytest

from bot.gate.judge import judge
from bot.wheels.evidence import combine
from tests.support.policies import POLICY
from tests.support.runs import codes, evidence, green, recorded, terms


@pytest.mark.parametrize(("server", "expected"), [(True, []), (False, ["unproven"])])
def test_shadow_evidence_blocks_outside_shadow_mode_even_after_a_later_call(server, expected):
    early, late = evidence("gfx1151", shadow=True), evidence("gfx1151", reports=())
    both = early.replace(evidence=combine(early.evidence, late.evidence))

    verdict = judge(terms(POLICY), recorded(green(), None, both, but=["gfx1151"], shadow=server))

    assert codes(verdict) == expected
