"""Seeded fuzzing. WHEELGATE_FUZZ_ROUNDS makes it longer."""

import os
import random

import pytest

from bot.errors import BadInput
from tests.fuzz.parsers import PARSERS, mutated

ROUNDS = int(os.environ.get("WHEELGATE_FUZZ_ROUNDS", 60))


@pytest.mark.parametrize("name", PARSERS)
def test_a_damaged_input_is_read_or_refused_in_one_line(name):
    read, samples = PARSERS[name]
    for sample in samples:
        read(sample)
    dice = random.Random(name)
    for _ in range(ROUNDS):
        text = mutated(dice, dice.choice(samples))
        try:
            read(text)
        except BadInput as error:
            assert str(error).count("\n") == 0, text  # noqa: PT017
        except Exception as error:
            error.add_note(f"The input: {text!r}")
            raise
