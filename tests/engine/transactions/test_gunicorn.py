"""The manual's web app, under gunicorn with forked workers and threads."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.docs.test_manual import ENV, ROOT, blocks, in_background
from tests.support.databases import on
from tests.support.servers import HOST, free_port

SCALE = float(os.environ.get("TERCET_TEST_SCALE", 1))
ORDERS = int(12 * SCALE)


@on("psycopg", *["sqlite3"] * (SCALE > 1))
def test_each_order_is_charged_once_though_every_request_comes_twice(app, tmp_path, monkeypatch):
    for _, code in blocks(ROOT / "docs" / "web-apps.md"):
        if named := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / named[1]).write_text(code, "utf-8")
    monkeypatch.setitem(ENV, "TERCET_STORE", app.url)
    subprocess.run([sys.executable, "store_front.py"], cwd=tmp_path, env=ENV, check=True)
    address = f"{HOST}:{free_port()}"
    # Its workers are replaced, and so forked again, every few requests.
    options = "--preload --workers 2 --threads 4 --max-requests 20 --keep-alive 0"
    command = [sys.executable, "-m", "gunicorn", "front_app:app", "-b", address, *options.split()]
    transport = httpx.HTTPTransport(retries=8)

    def buy(number):
        assert http.put(f"/orders/{number // 2}").status_code == 202
        assert http.put(f"/orders/{number // 2}/carrier/post").status_code == 202
        return http.get(f"/orders/{number // 2}").text

    with (
        in_background("tercet worker store_front.py", tmp_path),
        subprocess.Popen(command, cwd=tmp_path, env=ENV) as server,
        httpx.Client(base_url=f"http://{address}", transport=transport, timeout=60) as http,
        ThreadPoolExecutor(6) as pool,
    ):
        try:
            assert set(pool.map(buy, range(2 * ORDERS))) == {"sent by post"}
        finally:
            server.terminate()
        assert server.wait(20) == 0
    assert app.sql("SELECT charges FROM orders") == [1] * ORDERS
