"""Formats an event as the body of a webhook or Slack request."""

import html
import json

from bot import words
from bot.notify.events import ChannelEvent


def webhook_body(event: ChannelEvent) -> str:
    data = event.model_dump(include={"repository", "channel", "summary", "details"}) | event.facts
    head = {"schema_version": 1, "type": event.type, "timestamp": words.stamp(event.at)}
    return json.dumps(head | {"data": data})


def slack_body(event: ChannelEvent) -> str:
    """Format an event for Slack, as escaped plain text that can mention nobody."""
    lines = [
        f"{event.repository}, channel {event.channel}: {event.summary}",
        *(f"• {line}" for line in event.details),
        event.facts.get("run_url"),
    ]
    text = html.escape("\n".join(filter(None, lines)), quote=False)
    return json.dumps({"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False})
