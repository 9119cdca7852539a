import os

import tercet


@tercet.task
async def file(title: str) -> str:
    if not os.path.exists("desk"):
        raise ValueError("nobody is at the desk")
    return title


@tercet.workflow
async def ticket(title: str, *, priority: str = "low", undo: bool = False) -> str:
    tercet.publish_status({"priority": priority})
    try:
        return f"{await file(title)}: {priority}"
    except ValueError:
        if undo:
            await tercet.sleep(0)
            await apologize()
        raise


@tercet.task
async def apologize() -> None:
    pass
