"""Whatever the conflicts, a cell that can be installed can still be installed from what stays."""

import random

from packaging.requirements import Requirement
from packaging.tags import parse_tag
from packaging.version import Version

from bot.retention.dependencies import Candidate, Declared, Index, kept_cell

PROJECTS, VERSIONS = "abcd", ["3", "2+gpu", "2+cpu", "2", "1"]
FORMS = ["", "", ">=2", "<3", "<2", "!=2", "==1", "==2", "==2+cpu", "==3"]
ANY = parse_tag("py3-none-any")


def requirements(chance, projects):
    return [Requirement(x + chance.choice(FORMS)) for x in projects if chance.random() < 0.5]


def random_files(chance, project):
    others = PROJECTS.replace(project, "")
    return [
        Candidate(f"{project} {x}", Version(x), ANY, "", True, requirements(chance, others))
        for x in sorted(chance.sample(VERSIONS, chance.randint(1, 5)), key=Version, reverse=True)
    ]


def installs(wanted, store, chosen):
    """The oracle: a search through every choice of versions."""
    if not wanted:
        return True
    first, *rest = wanted
    if first.name in chosen:
        return chosen[first.name] in first.specifier and installs(rest, store, chosen)
    return any(
        installs([*rest, *file.requires], store, chosen | {first.name: file.version})
        for file in store[first.name]
        if file.version in first.specifier
    )


def test_retention_keeps_every_installable_requirement_installable():
    installable = shrunk = 0
    for seed in range(400):
        chance = random.Random(seed)
        store = {project: random_files(chance, project) for project in PROJECTS}
        wanted = requirements(chance, PROJECTS)
        if not (wanted and installs(wanted, store, {})):
            continue
        cell = kept_cell({"torch-1-py3-none-any.whl": Declared("", wanted)})

        kept = Index(store.__getitem__, lambda file: file, frozenset()).needed([cell], PROJECTS)

        after = {name: [x for x in files if x.key in kept] for name, files in store.items()}
        assert installs(wanted, after, {}), seed
        installable, shrunk = installable + 1, shrunk + (after != store)
    assert shrunk > installable / 2 > 50
