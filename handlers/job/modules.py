"""Works out which installed project a module belongs to."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from handlers.job.distributions import Distribution, in_use, is_product

_MODULE_FILE = re.compile(r"(\w+)(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))")


class ModuleOwners:
    """Maps top-level modules, and those in namespace packages, to their installed projects."""

    def __init__(self, distributions: Iterable[Distribution], search_path: Sequence[str]) -> None:
        self._owners: dict[str, set[Distribution]] = defaultdict(set)
        namespaces: dict[str, set[Distribution]] = defaultdict(set)
        distributions = [copies[0] for copies in in_use(distributions).values()]
        for dist in distributions:
            for name in _modules_of(dist, search_path):
                self._owners[name].add(dist)
                while name := name.rpartition(".")[0]:
                    namespaces[name].add(dist)
        # A wheel may put modules into another wheel's package. That is no namespace package.
        for name in namespaces.keys() - self._owners.keys():
            self._owners[f"{name}.*"] = namespaces[name]
        for name, owners in namespaces.items():
            self._owners[name] |= owners
        # A broken wheel may lack the very module that its project is named after.
        for dist in distributions:
            name = dist.project.replace("-", "_")
            if name not in sys.stdlib_module_names and " " not in name:
                self._owners.setdefault(name, {dist})

    @property
    def watched(self) -> list[str]:
        """The modules whose imports to log. `NAME.*` means each child of a namespace package."""
        return sorted(self._owners)

    def of(self, module: str) -> set[Distribution]:
        """Return the installed projects that provide a module or, if none does, its parent."""
        parent = module.rpartition(".")[0]
        owners = self._owners.get(module) or self._owners.get(f"{parent}.*")
        return owners or (self.of(parent) if parent else set())


def _modules_of(distribution: Distribution, search_path: Sequence[str]) -> Iterator[str]:
    """List a project's top-level modules and packages, and those inside namespace packages."""
    # A .pth file may put a folder of the project on sys.path.
    site, files = distribution.site + os.sep, distribution.files
    names = set(_outermost(files))
    for folder in search_path:
        if folder.startswith(site):
            start = folder[len(site) :].replace(os.sep, "/") + "/"
            names.update(_outermost(path[len(start) :] for path in files if path.startswith(start)))
    return (name for name in names if is_product(name.partition(".")[0], distribution.project))


def _outermost(paths: Iterable[str]) -> Iterator[str]:
    """Yield the top-level modules and packages in `paths`, descending into namespace packages."""
    folders = defaultdict(list)
    for path in paths:
        top, slash, rest = path.partition("/")
        if slash:
            folders[top].append(rest)
        elif module := _MODULE_FILE.fullmatch(top):
            yield module[1]
    for name, inside in folders.items():
        if not name.isidentifier() or name == "__pycache__":
            continue
        if any(path.startswith("__init__.") and _MODULE_FILE.fullmatch(path) for path in inside):
            yield name
        else:
            yield from (f"{name}.{inner}" for inner in _outermost(inside))
