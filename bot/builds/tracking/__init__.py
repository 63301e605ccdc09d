"""The old place of bot.tracking, until handlers/work.py imports the new one."""

from bot.tracking import follow_ups, pick_up, show, sweep, track

__all__ = ["follow_ups", "pick_up", "show", "sweep", "track"]
