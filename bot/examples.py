"""Reading the example files in config/, which an installed wheelgate has in bot/_config/."""

from pathlib import Path


def example(name: str) -> str:
    packaged = Path(__file__).with_name("_config")
    folder = packaged if packaged.is_dir() else Path(__file__).parent.with_name("config")
    return (folder / name).read_text(encoding="utf-8")
