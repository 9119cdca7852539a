"""A store's URL, taken apart so that its password cannot reach a message.

A driver is given the password apart from the URL, since drivers quote URLs in their errors. A
malformed URL may have pieces of its password anywhere, so no error here quotes any of it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from urllib.parse import quote, unquote, urlencode

import attrs

from tercet._errors import StoreError

_URL = re.compile(
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?"
    r"(?P<hosts>[^@/?]*)(?P<path>/[^@?]*)?(?:\?(?P<query>[^@]*))?"
)
_HOST = re.compile(r"(\[[\w:.%]+\]|[\w.%-]*)(:\d{1,5})?", re.ASCII)
_PASSWORD = re.compile(r"pass|pwd", re.IGNORECASE)
_STRAY_PASSWORD = re.compile(r"(password|passwd|pwd)\s*=", re.IGNORECASE)
_ESCAPE = "In a user name or password, write / ? @ & as %2F %3F %40 %26"


@attrs.frozen(repr=False)
class Address:
    scheme: str
    user: str
    password: str
    #: Hosts, ports and path, as they were written.
    place: str
    options: Mapping[str, str]

    @classmethod
    def parse(cls, url: str, schemes: Collection[str], options: Collection[str]) -> Address:
        scheme, _, rest = url.strip().partition("://")
        if scheme.lower() not in schemes:
            starts = " or ".join(f"{name}://" for name in schemes)
            raise StoreError(f"The store's URL must start with {starts}")
        parts = _URL.fullmatch(rest) if rest.isprintable() else None
        if parts is None or not all(map(_HOST.fullmatch, parts["hosts"].split(","))):
            raise StoreError(
                f"The store's URL is not of the form user:password@host:port/database. {_ESCAPE}"
            )
        pairs = [field.partition("=") for field in (parts["query"] or "").split("&") if field]
        secret = any(_PASSWORD.search(name) for name, _, _ in pairs)
        for name, equals, _ in pairs:
            if not equals or name not in options:
                is_word = re.fullmatch(r"\w+", name)
                which = f": {name!r}" if is_word and not secret else f". {_ESCAPE}"
                raise StoreError(f"The store's URL has an unknown or incomplete option{which}")
        query = {name: unquote(value) for name, _, value in pairs}
        user = query.pop("user", query.pop("username", unquote(parts["user"] or "")))
        password = query.pop("password", unquote(parts["password"] or ""))
        place = parts["hosts"] + (parts["path"] or "")
        # Errors, ours and the server's, repeat the database's name and the values of options.
        if any(_STRAY_PASSWORD.search(text) for text in (unquote(place), user, *query.values())):
            raise StoreError(
                "The store's URL has a password in the wrong place. Options start with ? and are "
                "separated by &, as in host/database?user=app&password=..."
            )
        return cls(scheme.lower(), user, password, place, query)

    def with_options(self, **options: object) -> Address:
        """Options that are not None replace those in the URL."""
        given = {name: str(value) for name, value in options.items() if value is not None}
        return attrs.evolve(self, options={**self.options, **given})

    def url(self, options: Collection[str] = (), *, login: str = "") -> str:
        """The URL with only these options. Even a user name may be a misplaced password."""
        kept = {name: value for name, value in self.options.items() if name in options}
        query = "?" + urlencode(kept, quote_via=quote) if kept else ""
        return f"{self.scheme}://{login}{self.place}{query}"

    def secret_url(self) -> str:
        login = quote(self.user, safe="")
        if self.password:
            login += ":" + quote(self.password, safe="")
        return self.url(self.options, login=login and login + "@")

    def name(self, option: str) -> str:
        """The schema or key prefix."""
        name = self.options.get(option, "tercet")
        if not re.fullmatch(r"[\w.:-]{1,63}", name, re.ASCII):
            raise StoreError(f"A {option} is 1 to 63 letters, digits or _ . : -, not {name!r}")
        return name
