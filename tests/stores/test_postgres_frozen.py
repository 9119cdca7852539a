"""A frozen process that listens must not hold back vacuum or the queue of notifications."""

import contextlib
import signal
import time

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
    "SELECT application_name FROM pg_stat_activity "
    "WHERE wait_event = 'ClientWrite' AND backend_xmin IS NOT NULL ORDER BY 1"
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
        for name, process in frozen.items():
            process.send_signal(signal.SIGSTOP)
            wait_until(
                lambda name=name: (
                    admin.execute(FLOOD, [name]) and (name,) in list(admin.execute(STUCK))
                ),
                f"the socket of {name} to fill",
            )
        assert admin.execute("SELECT pg_notification_queue_usage()").fetchone()[0] > 0
        opened(urls["watched"]).subscribe(Listener())

        def write_and_look():
            time.sleep(0.2)
            with contextlib.closing(open_store(urls["unix"])) as client:
                apply(client, Put("document", "text"))
            return not admin.execute(STUCK).fetchall()

        wait_until(write_and_look, "the frozen listeners to be dropped")
        for name, process in frozen.items():
            process.send_signal(signal.SIGCONT)
            assert hear(process) == "None"
            add(opened(urls[name]), "news")
            while "news" not in (line := hear(process)):
                assert line == "None"
