"""Tells the path of a SQLite file from a connection string, in any of the forms that tools use.

A connection string that was taken for a path would make an empty store with a password in its
name. So whatever looks like one is refused, and no error here quotes any of it.
"""

from __future__ import annotations

import re
from urllib.parse import unquote

from tercet._errors import StoreError

_SERVERS = r"(?:postgres\w*|pgsql|psql|redis\w*|valkey\w*|mysql|mariadb|mssql|sqlite3?)(?:\+\w+)?"
_KEYWORDS = (
    r"(?:host|hostaddr|port|dbname|database|db|user|username|user[ ]id|uid|password|passwd|pwd"
    r"|passfile|server|service|sslmode|dsn|data[ ]source|pg[a-z]+)"
)
_QUOTES = r"""["'`<>\u2018\u2019\u201c\u201d]"""
# Windows makes backslashes of a URL's slashes, and `Path` makes one of two.
_URL = rf"://|(?<![a-z]){_SERVERS}:[/\\]"
_PLAIN_PATH = r"[/\\](?![/\\].*@)|(?:\.\.?|~\w*|[a-z]:)[/\\]"

#: For each form of connection string, a pattern and the words for the error. The first match wins.
_FORMS = {
    rf"^{_QUOTES}.*{_QUOTES}$|^{_QUOTES}.*(?:{_URL})": "is in quotes. Leave them out",
    r"^(?:\$\{?\w+\}?|%\w+%)$": "is the name of a variable. Give its value",
    r"^(?:jdbc|odbc|r2dbc):": "is a connection string for another language's driver",
    rf"^{_SERVERS}(?::|//)|^[a-z][\w+.-]+:/|{_URL}": "looks like a URL, but not one of a store",
    rf"(?:^|[\s;,&?:{{]){_QUOTES}?{_KEYWORDS}(?:\s*=|{_QUOTES}\s*:)": (
        "looks like a list of connection keywords"
    ),
    # user:password@host, and user@host/database.
    r"^[^/\\]*:.*@|:[^/\\]*@|^[^/\\]+@[^/\\]+/\w+$": "looks like a login with no URL scheme",
    # host:port, with a database or options after it, or as in a .pgpass file. 12:30 is a time.
    r"^(?:\[[\w:.%]+\]|[\w.-]*):\d{3,5}(?:$|[/,;:?\s])|^(?:localhost|\d+(?:\.\d+){3})[:/]": (
        "looks like a server's address with no URL scheme"
    ),
}


def _mistake(name: str) -> str | None:
    # Byte order marks and zero-width spaces come along when a URL is copied.
    text = "".join(char for char in name if char.isprintable() or char.isspace()).strip()
    if re.match(_PLAIN_PATH, text, re.IGNORECASE) and not re.search(_URL, text, re.IGNORECASE):
        return None
    flags = re.IGNORECASE | re.DOTALL
    return next((says for form, says in _FORMS.items() if re.search(form, text, flags)), None)


def is_path(name: str) -> bool:
    return name != ":memory:" and _mistake(name) is None


def may_hold_password(text: str) -> bool:
    """Whether this is a connection string, understood or not, that is better not shown."""
    return _mistake(text) is not None and bool(re.search(r"(?i)@|pass|pwd|:.*:.*:", unquote(text)))


def check_path(name: str) -> None:
    """Raise `StoreError` if `name` looks like anything other than the path of a file."""
    if mistake := _mistake(name):
        raise StoreError(
            f"The store's name {mistake}. A server is named by a URL, as in "
            "postgresql://host:5432/database or redis://host:6379/0, and "
            'a SQLite file by its path, as in "runs.db". If this is a file, give its absolute path.'
        )
