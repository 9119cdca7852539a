"""What differs between the shop's releases. A process has one release's folder on its path."""

import dataclasses

HAS_FEE = False


@dataclasses.dataclass
class Item:
    number: int


def new_item(number):
    return Item(number)
