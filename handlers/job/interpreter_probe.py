"""A script that the tests' Python runs to write its version, packages and import paths as JSON.

It must run on CPython 3.9 with the standard library alone, and it imports no installed package.
"""

from __future__ import annotations

import json
import os
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path


def locations(name: str) -> list[str] | None:
    """The module's file or the package's folders that `import name` would use, if it finds any."""
    try:
        spec = find_spec(name)
    except Exception:  # An import hook may raise anything.
        return []
    if spec is None:
        return None
    origin = [spec.origin] if spec.origin and spec.has_location else []
    paths = [Path(path) for path in spec.submodule_search_locations or origin]
    # A file may be a link into uv's cache, so only its folder is resolved.
    return [str(path.parent.resolve() / path.name) for path in paths]


def main() -> None:
    folders: dict[str, list[str]] = {}
    for entry in sys.path:
        try:
            folders.setdefault(os.path.realpath(entry), os.listdir(entry))  # noqa: PTH208
        except OSError:
            continue  # Python finds no folder there either.
    sites = {
        folder: sorted(name for name in names if name.endswith((".dist-info", ".egg-info")))
        for folder, names in folders.items()
    }
    names = {name.partition(".")[0] for site in sites if sites[site] for name in folders[site]}
    imports = {name: locations(name) for name in sorted(names) if name.isidentifier()}
    version = "{}.{}".format(*sys.version_info)
    answer = {
        "version": version,
        "label": version + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        "sites": sites,
        "imports": {name: found for name, found in imports.items() if found is not None},
    }
    Path(sys.argv[1]).write_text(json.dumps(answer), encoding="ascii")


if __name__ == "__main__":
    main()
