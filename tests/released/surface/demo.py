"""What `wheelgate demo --json` prints, for the shortest story that releases something."""

from tests.released import saved
from tests.released.calls import call

HISTORY = """night,run_id,platform,python,ref,job,families,conclusion
2024-03-04,1,linux,3.12,release/2.14,build,gfx94X,success
2024-03-04,1,linux,3.12,release/2.14,test,gfx94X,success
"""


def read_demo(folder):
    (folder / "history.csv").write_text(HISTORY)
    files = f"--history '{folder}/history.csv' --policy '{saved.FOLDER}/uploads/policy.toml'"
    result = call(f"demo {files} --channel nightly --once --json")
    assert result.out, result.err
    return {"status": result.status, "output": result.json}
