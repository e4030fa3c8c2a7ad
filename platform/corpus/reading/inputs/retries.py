"""When, and after how long, a busy server is asked again."""

import logging
from contextlib import suppress
from time import sleep

from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import InvalidHeader

BUSY_STATUSES = (429, 500, 502, 503, 504)
LONGEST_WAIT_SECONDS = 600


class ServerClosed(Exception):
    """The server asks for a longer wait than a command should sit through."""


class PoliteRetry(Retry):
    """urllib3's retries, but the first one waits too, as arXiv asks, and each wait is logged."""

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        """Wait for the back-off, or for as long as the server's Retry-After asks if that is longer."""
        seconds = self.backoff_factor * 2 ** (len(self.history) - 1)
        if response is not None:
            with suppress(InvalidHeader):
                seconds = max(seconds, self.get_retry_after(response) or 0)
        cause = f"the server says {self.history[-1].status}"
        if seconds > LONGEST_WAIT_SECONDS:
            raise ServerClosed(f"{cause}, and to come back in over {LONGEST_WAIT_SECONDS // 60} minutes")
        logging.getLogger("cohlab").info("Waiting %.0f seconds: %s", seconds, cause)
        sleep(seconds)
