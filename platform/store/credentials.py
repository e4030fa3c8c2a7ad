"""Keep the secrets that a URL may hold out of messages, logs and MLflow."""

import re

_URL = re.compile(r"[A-Za-z][\w+.-]{0,30}://[^\s'\"<>]+")


def without_credentials(url: str) -> str:
    """Return `url` without its user, password and query, where tokens go. What is no URL is returned as it is."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url
    authority = re.split(r"[/?]", rest)[0]
    # What follows the first colon and is no port is a password, which may hold any character.
    has_password = re.match(r"[^:\[]*:(?!\d*$)", authority)
    start = (rest if has_password else authority).rfind("@") + 1
    return f"{scheme}://{rest[start:].partition('?')[0]}"


def scrubbed(text: str) -> str:
    """Return `text`, such as a library's error, with every URL in it free of credentials."""
    return _URL.sub(lambda match: without_credentials(match[0]), text)
