"""A frozen process that listens must not hold back vacuum or the queue of notifications."""

import contextlib
import signal
import time
from functools import partial

from tercet.stores import open_store
from tercet.stores._protocol import Put
from tests.stores.children import child, hear
from tests.stores.shorthand import Listener, add, apply
from tests.support import servers
from tests.support.servers import wait_until

LISTEN = """
    def changed(topics):
        if topics is None or "news" in topics:
            print(topics, flush=True)

    store = open_store(path)
    store.subscribe(changed)
    sys.stdin.read()
"""
STUCK = (
    "SELECT pid FROM pg_stat_activity "
    "WHERE application_name = %s AND wait_event = 'ClientWrite' AND backend_xmin IS NOT NULL"
)
FLOOD = (
    "SELECT pg_notify(%s, 'x [\"' || lpad(n::text, 7000) || '\"]') FROM generate_series(1, 300) n"
)


def test_frozen_listeners_are_dropped_and_listen_again_when_they_thaw(opened):
    server = servers.Postgres()
    server.settings["unix_socket_directories"] = server.folder
    with open(server.folder / "data" / "pg_hba.conf", "a") as rules:
        rules.write("local all tercet trust\n")
    socket = f"postgresql://tercet@/postgres?host={server.folder}&port={server.port}&"
    # No other process uses the first store, so the server alone must drop its listener.
    starts = {"tcp": f"{server.url}?", "unix": socket, "watched": socket}
    urls = {name: f"{url}schema={name}&application_name={name}" for name, url in starts.items()}
    with server, server.connect() as admin, contextlib.ExitStack() as stack:
        frozen = {name: stack.enter_context(child(LISTEN, url)) for name, url in urls.items()}
        for process in frozen.values():
            assert hear(process) == "None"

        def fill_socket(name):
            admin.execute(FLOOD, [name])
            return admin.execute(STUCK, [name]).fetchone()

        pids = []
        for name, process in frozen.items():
            process.send_signal(signal.SIGSTOP)
            pids += wait_until(partial(fill_socket, name), f"the socket of {name} to fill")
        opened(urls["watched"]).subscribe(Listener())

        def write_and_look():
            time.sleep(0.2)
            with contextlib.closing(open_store(urls["unix"])) as client:
                apply(client, Put("document", "text"))
            alive = "SELECT application_name FROM pg_stat_activity WHERE pid = ANY (%s)"
            names = [name for (name,) in admin.execute(alive, [pids])]
            # A socket's buffer may grow, so that it is no longer full.
            for name in names:
                if not admin.execute(STUCK, [name]).fetchone():
                    fill_socket(name)
            return not names

        wait_until(write_and_look, "the frozen listeners to be dropped")
        for name, process in frozen.items():
            process.send_signal(signal.SIGCONT)
            assert hear(process) == "None"
            add(opened(urls[name]), "news")
            while "news" not in (line := hear(process)):
                assert line == "None"
