"""Telling a URL from a path, and writing one without its secrets. Nothing here touches the network."""

from __future__ import annotations

import re

# A scheme has two letters or more, since Windows takes C://models for a path.
_SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]{1,30}://"
_URL_IN_TEXT = re.compile(rf"{_SCHEME}\S*[^\s:;,.)'\"]")

# A password may have an unescaped slash. What follows a colon is taken for one, unless it is the number of a port.
_LOGIN = re.compile(r"://(?:[^/@:\[]*:(?!\d+[/?#])[^@]*+)?[^/]*@")


def is_url(path: str) -> bool:
    return re.match(_SCHEME, path) is not None


def shown(path: str) -> str:
    """What to call a model. A URL loses its password, its query and its fragment: each may be a credential."""
    if not is_url(path):
        return path
    if not path.startswith("hf://"):  # There @ marks a revision.
        path = _without_login(path)
    return re.sub(r"([?#]).*", r"\1...", path, count=1, flags=re.DOTALL)


def _without_login(url: str) -> str:
    login = _LOGIN.search(url)
    if login is None:
        return url
    scheme, rest = url[: login.start()], url[login.end() :]
    if "?" in login[0] or "#" in login[0]:
        return f"{scheme}://***"  # The @ may lie in a query, whose rest would then pass for the host.
    return f"{scheme}://***@{rest}"


def without_secrets(text: str) -> str:
    """For a message that others wrote, and that may quote a URL."""
    return _URL_IN_TEXT.sub(lambda url: _shown_once(url[0]), text)


def _shown_once(url: str) -> str:
    if url.endswith(("?", "#")):
        return url  # The dots of a URL that was shortened before.
    return shown(url)
