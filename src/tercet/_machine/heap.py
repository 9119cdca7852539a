"""Finding the objects that `gc.freeze` hides, which a server may call before it forks workers."""

from __future__ import annotations

import gc
import sys
from typing import Any


def frozen_objects() -> list[Any]:
    """Nothing if `gc.freeze` has not been called, and otherwise all that modules can reach.

    Unfreezing would be quicker, but the same objects could not be frozen again.
    """
    # The count alone does not tell, since Python 3.12 begins with some frozen objects.
    if not gc.get_freeze_count() or any(each is sys.modules for each in gc.get_objects()):
        return []
    found: dict[int, object] = {}
    todo: list[object] = [sys.modules]
    while todo:
        if gc.is_tracked(each := todo.pop()) and id(each) not in found:
            found[id(each)] = each
            todo += gc.get_referents(each)
    return [*found.values()]
