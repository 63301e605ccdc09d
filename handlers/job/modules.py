"""Which installed project a module belongs to, and whether a file is that project's own."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bot.wheels.evidence import Import
from handlers.job.distributions import Distribution, in_use, is_product

_MODULE_FILE = re.compile(r"((?:\w+/)*)(\w+)(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))")


class ModuleOwners:
    """The top-level modules of installed projects, and those that lie in namespace packages."""

    def __init__(self, distributions: Iterable[Distribution], search_path: Sequence[str]) -> None:
        self._owners: dict[str, set[Distribution]] = defaultdict(set)
        namespaces: dict[str, set[Distribution]] = defaultdict(set)
        distributions = [copies[0] for copies in in_use(distributions).values()]
        for each in distributions:
            for name in _first_modules(each, search_path):
                self._owners[name].add(each)
                while name := name.rpartition(".")[0]:
                    namespaces[name].add(each)
        # A wheel may put modules into another wheel's package. That is no namespace package.
        for name in namespaces.keys() - self._owners.keys():
            self._owners[f"{name}.*"] = namespaces[name]
        for name, owners in namespaces.items():
            self._owners[name] |= owners
        # A broken wheel may lack the very module that its project is named after.
        for each in distributions:
            for name in {each.project.replace("-", "_"), each.project.replace("-", ".")}:
                if name not in sys.stdlib_module_names and " " not in name:
                    self._owners.setdefault(name, {each})

    @property
    def watched(self) -> list[str]:
        """The names of the modules. `NAME.*` stands for each child of a namespace package."""
        return sorted(self._owners)

    def identify(self, module: str, path: str, python: str) -> list[Import]:
        """Say whose module was loaded from a file. If it is nobody's file, all owners are told."""
        owners = self._owners.get(module) or self._owners[f"{module.rpartition('.')[0]}.*"]
        installers = [each for each in owners if _has_installed(each, Path(path))]
        elsewhere = None if installers else path[-300:].encode(errors="replace").decode()
        return [
            Import(project=each.project, module=module, python=python, elsewhere=elsewhere)
            for each in installers or owners
        ]


def _first_modules(distribution: Distribution, search_path: Sequence[str]) -> Iterator[str]:
    """List a project's modules and packages that lie in no package of its own."""
    # A .pth file may put a folder of the project on sys.path.
    site = distribution.site + os.sep
    inner = [
        each[len(site) :].replace(os.sep, "/") for each in search_path if each.startswith(site)
    ]
    for start in ("", *(f"{each}/" for each in inner)):
        paths = (path[len(start) :] for path in distribution.files if path.startswith(start))
        modules = {
            found[1][:-1] if found[2] == "__init__" else found[1] + found[2]
            for found in map(_MODULE_FILE.fullmatch, paths)
            if found
        }
        for module in modules:
            parent = module.rpartition("/")[0]
            while parent and parent not in modules:
                parent = parent.rpartition("/")[0]
            if module and not parent and is_product(module.partition("/")[0], distribution.project):
                yield module.replace("/", ".")


def _has_installed(distribution: Distribution, path: Path) -> bool:
    """True if the path leads through the project's site folder, by any name, to one of its files.

    The file itself is not compared, since uv links every environment's copy to the same one.
    """
    for folder in path.parents:
        with suppress(OSError):
            if path.relative_to(folder).as_posix() in distribution.files and folder.samefile(
                distribution.site
            ):
                return True
    return False
