"""Index the words of every text file in a folder, in parallel, and survive being killed.

    python examples/index_folder.py [FOLDER]

Press Ctrl-C or `kill -9` it, then run it again: it goes on where it stopped. With no folder it
indexes Python's standard library.
"""

import argparse
import re
import sysconfig
from collections import Counter
from pathlib import Path

import trio
from rich.progress import MofNCompleteColumn, Progress

import tercet
from tercet import task, workflow

SUFFIXES = {".py", ".md", ".rst", ".txt"}
MOST_BYTES = 8 * 2**20


@task
def list_files(folder: str) -> list[str]:
    paths = (path for path in Path(folder).rglob("*") if "site-packages" not in path.parts)
    return sorted(str(path) for path in paths if path.suffix in SUFFIXES and path.is_file())


@task
def index_file(path: str) -> dict[str, int]:
    """The file's most frequent long words."""
    if Path(path).stat().st_size > MOST_BYTES:
        raise OSError(f"{path} has over {MOST_BYTES:,} bytes")
    text = Path(path).read_text(encoding="utf-8", errors="replace")
    return dict(Counter(re.findall(r"[^\W\d_]{6,}", text.lower())).most_common(25))


@workflow
async def index_folder(folder: str) -> dict[str, list[str]]:
    """For each word, the files that use it most."""
    paths = await list_files(folder)
    uses: dict[str, Counter[str]] = {}
    done = 0
    at_once = trio.Semaphore(8)

    async def index(path: str) -> None:
        nonlocal done
        async with at_once:
            try:
                for word, count in (await index_file(path)).items():
                    uses.setdefault(word, Counter())[path] = count
            except OSError as error:
                tercet.emit(f"Skipped: {error}")
        done += 1
        tercet.emit((done, len(paths)))

    async with trio.open_nursery() as nursery:
        for path in paths:
            nursery.start_soon(index, path)
    words = sorted(uses, key=lambda word: (-uses[word].total(), word))
    return {word: [path for path, _ in uses[word].most_common(3)] for word in words}


async def main(folder: str, store: str) -> None:
    async with tercet.open_engine(store) as engine:
        # The same id attaches to the same run, so starting again is resuming.
        run = await engine.start(index_folder, folder, run_id=f"index {folder}")
        earlier = sum(entry.kind == "returned" for entry in await run.history())
        if earlier > 1:
            print(f"Resuming: {earlier - 1} files were indexed before.")
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress:
            bar = progress.add_task("Indexing", total=None)
            async with run.stream() as events:
                async for event in events:
                    match event.kind, event.data:
                        case "emit", (done, total):
                            progress.update(bar, completed=done, total=total)
                        case "emit", warning:
                            print(warning)
        index = await run.result()
    print(f"{len(index)} words. The commonest, and where each is used most:")
    for word, paths in list(index.items())[:5]:
        print(f"  {word:12} {Path(paths[0]).relative_to(folder)}")
    print(f"To index afresh, delete {store}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder",
        nargs="?",
        type=lambda name: Path(name).expanduser(),
        default=sysconfig.get_path("stdlib"),
    )
    parser.add_argument("--store", default="index.db")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    try:
        trio.run(main, str(options.folder.resolve()), options.store)
    except KeyboardInterrupt:
        raise SystemExit("Stopped. Run it again to go on.") from None
