"""The `wheelgate` fixture: the command line, in this process."""

import json
from dataclasses import dataclass

import pytest

from handlers.cli.main import run


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def wheelgate(capsys):
    def call(*arguments):
        status = run(list(map(str, arguments)))
        return Result(status, *capsys.readouterr())

    return call
