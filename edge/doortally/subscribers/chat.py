"""An alert in the shape that a webhook's receiver takes, with people's names kept as plain text."""

import re
from datetime import tzinfo

from doortally.config.manager import WebhookFormat
from doortally.subscribers.alerts import Alert

# What can begin a mention, a link, an emoji or a style.
_MARKUP = re.compile(r"[\\<>*_~`@#|\[\]]|:(?=[^\s\d])")
_TO_FULL_WIDTH = 0xFEE0
# Discord refuses more than 2,000 characters, and escaping can double them.
_MAX_CHARACTERS = 1000


def message(alert: Alert, format_: WebhookFormat, zone: tzinfo) -> object:
    if format_ == "json":
        return alert
    # An alert may arrive late, so it gives its time. With that in front, no name can begin a list either.
    text = f"{alert.time.astimezone(zone):%d %b %H:%M %Z}: {alert.text}"[:_MAX_CHARACTERS]
    if format_ == "text":
        # Slack and Google Chat have no escape in common, so markup gives way to characters that look like it.
        return {"text": _MARKUP.sub(lambda mark: chr(ord(mark[0]) + _TO_FULL_WIDTH), text)}
    if format_ == "discord":
        return {"content": _MARKUP.sub(r"\\\g<0>", text), "allowed_mentions": {"parse": []}}
    # Unlike a TextBlock, a TextRun is not read as Markdown. Two braces would still begin a date.
    run = {"type": "TextRun", "text": re.sub(r"\{(?=\{)", "{ ", text)}
    card = {"type": "AdaptiveCard", "version": "1.2", "body": [{"type": "RichTextBlock", "inlines": [run]}]}
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}
