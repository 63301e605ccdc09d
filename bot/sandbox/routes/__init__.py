"""The REST API, by area. Paths are spelled as in GitHub's OpenAPI description."""

from bot.sandbox.routes import actions, app, checks, git, issues

API = [route for area in (app, actions, checks, issues, git) for route in area.routes]
