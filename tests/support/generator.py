"""Another tool's index generator, for channels with `pages = false`."""

from urllib.parse import quote


def generate_pages(store, site=None, skip=()):
    """Rewrite the pages of a directory store that lies by project. It knows no hash and no yank.

    With `site`, a folder beside the store, the pages go there. `skip` names projects to leave out.
    """
    site = site or store
    projects = [p for p in store.iterdir() if p.is_dir() and p.name not in ("_wheelgate", *skip)]
    for folder in projects:
        files = sorted(p.name for p in folder.iterdir() if p.name.endswith((".whl", ".tar.gz")))
        base = "./" if site == store else f"../../{store.name}/{folder.name}/"
        (site / folder.name).mkdir(parents=True, exist_ok=True)
        anchors = "".join(f"<a href='{base}{quote(name)}'>{name}</a><br/>" for name in files)
        (site / folder.name / "index.html").write_text(f"<html><body>{anchors}</body></html>")
    anchors = "".join(f"<a href='{folder.name}/'>{folder.name}</a>" for folder in projects)
    (site / "index.html").write_text(anchors)
