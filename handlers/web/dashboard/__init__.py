"""Internal: the dashboard, rendered on the server."""

from handlers.web.dashboard.pages import routes

__all__ = ["routes"]
