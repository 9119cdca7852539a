"""pydantic's `SecretStr`, `SecretBytes` and `Secret`, and the rules for storing what is secret.

A secret is stored as `~secret`, and only in an encrypted store. Any other value that people must
not see is stored inside `~hidden`. Views obey both tags, so they need none of the classes.
"""

import functools
from collections.abc import Iterable
from typing import Any

import attrs

from ._faults import Fault
from ._names import loaded_class

#: A dict key whose value is hidden, or `(outer, key)` if it is hidden only somewhere under `outer`.
HiddenKey = str | tuple[str, str]


@attrs.frozen
class Secrecy:
    """What a dump must know about the place that its data goes to."""

    #: Whether secrets may be stored.
    encrypted: bool = False
    #: Dict keys whose values are hidden. A graph's state is a dict, which has no fields to ask.
    hidden_keys: frozenset[HiddenKey] = frozenset()

    def hiding(self, keys: Iterable[HiddenKey]) -> "Secrecy":
        both = self.hidden_keys.union(keys)
        return self if both == self.hidden_keys else Secrecy(self.encrypted, both)

    @functools.cached_property
    def marked_keys(self) -> frozenset[str]:
        """The dict keys whose values are hidden, or have more hidden keys inside."""
        return frozenset(key if isinstance(key, str) else key[0] for key in self.hidden_keys)

    def under(self, outer: str) -> "Secrecy":
        pairs = (key for key in self.hidden_keys if not isinstance(key, str))
        return self.hiding(key for above, key in pairs if above == outer)


UNENCRYPTED = Secrecy()
#: For data that never reaches a store, such as a copy or a trial dump.
NOT_STORED = Secrecy(encrypted=True)


def is_secret(cls: type) -> bool:
    return issubclass(cls, loaded_class("pydantic.types", "_SecretBase"))


def make_secret(cls: type, value: Any) -> Any:
    """Restore a secret without running its constructor."""
    if type(value) is str and issubclass(cls, loaded_class("pydantic.types", "SecretBytes")):
        value = value.encode()
    elif type(value) is bytes and issubclass(cls, loaded_class("pydantic.types", "SecretStr")):
        value = value.decode()
    secret: Any = object.__new__(cls)
    vars(secret)["_secret_value"] = value
    return secret


def needs_encryption(name: str) -> Fault:
    return Fault(
        f"a {name} is stored only in an encrypted store, and this store is not encrypted. Set "
        "TERCET_KEYS for a new store, or wrap one in tercet.stores.encrypted.EncryptedStore. Or "
        "keep the secret out of the run, and read it inside the task that needs it"
    )


def holds_secret(text: str) -> bool:
    """Whether stored text has a secret in it. A call's arguments are text within that text."""
    return '{"~secret":["' in text or '{\\"~secret\\":[\\"' in text
