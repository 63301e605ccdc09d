"""Internal: the aiohttp app."""
