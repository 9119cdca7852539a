"""How quick the inspector is on large runs, in Chromium: `python -m tests.bench.inspector`.

Needs playwright, the `server` extra and `chromium` on PATH. Each figure is a median.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import tercet
from tests.bench.report import duration, table
from tests.bench.trial import scaled

VISITS = scaled(3)
SHAPES = {"10,000 steps in one lane": (1, 10_000), "10,000 lanes of one step": (10_000, 1)}
#: Each does something in the page, and is timed until the frame that shows it has been drawn.
ACTIONS = {
    "open": """
        location.hash = new URLSearchParams({run});
        while (!document.querySelector("canvas[aria-label^='10,000 steps']")) await frame();
    """,
    "zoom": """document.querySelector("[aria-label='Zoom in']").click();""",
    "select": """
        const key = new KeyboardEvent("keydown", {key: "End"});
        document.querySelector("[role=listbox]").dispatchEvent(key);
    """,
    "filter": """
        const input = document.querySelector("[aria-label='Filter steps']");
        input.value = "square(77";
        input.dispatchEvent(new Event("input"));
    """,
    "lay out": """document.querySelector(".toggle input").click();""",
}
TIMED = """async (run) => {{
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const began = performance.now();
    {}
    await frame();
    return performance.now() - began;
}}"""


@tercet.task
async def square(number: int) -> int:
    return number * number


@tercet.workflow
async def squares(lanes: int, steps: int) -> None:
    async def lane(first: int) -> None:
        for number in range(first, first + steps):
            await square(number)

    await tercet.gather(*(lane(index * steps) for index in range(lanes)))


def visit(page, store):
    """Time each action on each run, with a new server, which has read none of them yet."""
    command = [sys.executable, "-m", "tercet", "serve", "--store", store, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            for run in SHAPES:
                page.goto(url, wait_until="networkidle")
                for action, script in ACTIONS.items():
                    yield run, action, page.evaluate(TIMED.format(script), run)
                    page.wait_for_timeout(1000 if action == "open" else 100)
        finally:
            server.terminate()


def main():
    times = {(run, action): [] for run in SHAPES for action in ACTIONS}
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder, "runs.db"))
        for run, shape in SHAPES.items():
            tercet.run(squares, *shape, store=store, run_id=run, durability="async")
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        with sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
            page = browser.new_page(viewport={"width": 1360, "height": 900})
            for _ in range(VISITS):
                for run, action, took in visit(page, store):
                    times[run, action].append(took)
    rows = [
        [run, *(duration(statistics.median(times[run, action]) / 1000) for action in ACTIONS)]
        for run in SHAPES
    ]
    print(table(["Run", *map(str.capitalize, ACTIONS)], rows))


if __name__ == "__main__":
    main()
