"""Run every benchmark, or those named: python -m tests.benchmarks [acknowledge gate ...]"""

import subprocess
import sys
from pathlib import Path

SHARED = Path(__file__).parents[3] / "shared"
INPUTS = {"replay": [SHARED / "data/nightlies.csv", SHARED / "policy/therock.toml", "fanout"]}
"""Arguments, for the benchmarks that need the maintainers' recorded data."""


def main():
    known = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(known)}.")
    failed = []
    for name in sys.argv[1:] or known:
        print(f"\n== {name}", flush=True)
        if name in INPUTS and not SHARED.is_dir():
            print(f"Skipped: ../shared is absent. Give bench_{name}.py your own history.")
            continue
        command = [sys.executable, "-m", f"tests.benchmarks.bench_{name}", *INPUTS.get(name, ())]
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"\nMissed a target or failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
