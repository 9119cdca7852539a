import json
import os
import subprocess
import sys

APP = """
import dataclasses, enum, json, sys
from tercet._journal import codec

class Size(enum.Enum):
    BIG = 1

@dataclasses.dataclass(frozen=True)
class Item:
    tags: frozenset
    size: Size

class Oops(Exception):
    pass

class Money(int):
    pass

codec.register_type(Money, int, Money)

def main():
    value = [{Item(frozenset("abcdef"), Size.BIG), "x", "y"}, Money(3)]
    data = codec.dump([value, Oops("no")])
    for other in json.loads(sys.argv[1]):
        loaded, error = codec.load(other)
        assert (loaded, type(loaded[1]), type(error)) == (value, Money, Oops)
        assert codec.fingerprint(other) == codec.fingerprint(data)
        assert codec.same_error(other[1], data[1])
    assert not {"pydantic", "zoneinfo"} & set(sys.modules)
    print(codec.to_text(data))

if __name__ in ("__main__", "__mp_main__"):
    main()
"""


def test_classes_load_whether_their_file_is_run_or_imported_under_any_hash_seed(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "app.py").write_text(APP)
    ways = [
        ["shop/app.py"],
        ["-c", "import shop.app; shop.app.main()"],
        ["-m", "shop.app"],
        ["-c", "import runpy; runpy.run_path('shop/app.py', run_name='__mp_main__')"],
        ["shop/app.py"],
    ]
    dumped = []
    for seed, way in enumerate(ways):
        done = subprocess.run(
            [sys.executable, *way, json.dumps(dumped)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        dumped.append(json.loads(done.stdout))
    assert dumped[0] == dumped[-1]
