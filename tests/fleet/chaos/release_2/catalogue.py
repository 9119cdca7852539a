"""The second release adds a patch and a field."""

import dataclasses
import random

HAS_FEE = True


@dataclasses.dataclass
class Item:
    number: int
    is_gift: bool = False


def new_item(number):
    return Item(number, is_gift=random.random() < 0.3)
