"""Warnings that are shown while a command works, and repeated in its result."""

import logging


def warn(messages: list[str]) -> list[str]:
    """Log each message as a warning, and return them all for the result."""
    for message in messages:
        logging.getLogger("cohlab").warning(message)
    return messages
