"""Internal: slash commands and check buttons."""
