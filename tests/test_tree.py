import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_classes_share_a_name():
    sources = [path for top in ("bot", "handlers") for path in (ROOT / top).rglob("*.py")]
    nodes = (node for path in sources for node in ast.parse(path.read_text()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))

    assert names["Cell"] == 1
    assert [name for name, times in names.items() if times > 1] == []
