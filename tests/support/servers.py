"""Real PostgreSQL, PgBouncer and Redis servers for tests.

Each binds a free loopback port, keeps its files in a temporary folder of its own, and comes back
on the same port with the same data after `stop` or `kill`. Use one as a context manager.
"""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import pytest

HOST = "127.0.0.1"


def free_port():
    with socket.socket() as sock:
        sock.bind((HOST, 0))
        return sock.getsockname()[1]


def wait_until(condition, what, timeout=30):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting for {what} after {timeout} s")
        time.sleep(0.01)
    return value


def program(name):
    """The path of a server program; skips the test if it is not installed."""
    # Debian keeps these off an ordinary user's PATH.
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [os.environ.get("PATH", ""), "/usr/sbin", *map(str, versions)]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


class Server:
    #: Who runs the server when the tests run as root, which some servers refuse.
    account = None
    stop_signal = signal.SIGTERM

    def __init__(self, name):
        self.program = program(name)
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"tercet-{name}-"))
        self.process = None
        self._identity = {}
        if self.account and os.geteuid() == 0:
            user = pwd.getpwnam(self.account)
            self._identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            os.chown(self.folder, user.pw_uid, user.pw_gid)

    def arguments(self):
        raise NotImplementedError

    def answers(self):
        raise NotImplementedError

    def spawn(self, *command):
        with open(self.folder / "log", "ab") as log:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._identity,
            )

    def failure(self):
        return RuntimeError(f"{self.program} failed:\n{(self.folder / 'log').read_text()[-2000:]}")

    def start(self):
        def ready():
            # A server can fail to start while the children of a killed one are still leaving.
            if self.process is None or self.process.poll() is not None:
                self.process = self.spawn(self.program, *self.arguments())
            return self.answers()

        try:
            wait_until(ready, self.program)
        except TimeoutError:
            raise self.failure() from None

    def stop(self):
        """Shut down cleanly, dropping every connection."""
        if self.process is not None:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
            self.process = None

    def kill(self):
        """`kill -9` the server and its children."""
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
        for child in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self.process = None

    def restart(self, *, kill=False):
        self.kill() if kill else self.stop()
        self.start()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class _SpeaksPostgres(Server):
    account = "postgres"

    def __init__(self, name):
        self.psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")
        super().__init__(name)
        self.url = f"postgresql://tercet@{HOST}:{self.port}/postgres"

    def connect(self):
        """A superuser's connection, in autocommit mode."""
        return self.psycopg.connect(self.url, autocommit=True, prepare_threshold=None)

    def sql(self, query, params=None):
        with self.connect() as connection:
            cursor = connection.execute(query, params)
            return cursor.fetchall() if cursor.description else None

    def answers(self):
        try:
            return self.sql("SELECT 1")
        except self.psycopg.OperationalError:
            return False


class Postgres(_SpeaksPostgres):
    """The superuser `tercet` is trusted; other roles need a password.

    `settings` are the server's own. fsync is off unless asked for: a killed server loses nothing
    without it, since the kernel lives on.
    """

    stop_signal = signal.SIGINT

    def __init__(self, **settings):
        super().__init__("postgres")
        self.settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            **settings,
        }
        initdb = Path(self.program).with_name("initdb")
        options = ["-D", "data", "-U", "tercet", "-E", "UTF8", "--no-locale", "--no-sync"]
        if self.spawn(initdb, *options, "-A", "trust").wait():
            raise self.failure()
        (self.folder / "data" / "pg_hba.conf").write_text(
            f"host all tercet {HOST}/32 trust\nhost all all {HOST}/32 scram-sha-256\n"
        )

    def arguments(self):
        return ["-D", "data", *(f"--{name}={value}" for name, value in self.settings.items())]


class PgBouncer(_SpeaksPostgres):
    """A pooler in transaction mode, which moves a client among server connections."""

    def __init__(self, postgres):
        super().__init__("pgbouncer")
        (self.folder / "users").write_text('"tercet" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host={HOST} port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\nserver_login_retry = 0.1\n"
        )

    def arguments(self):
        return ["pgbouncer.ini"]

    def stop(self):
        # Its gentler signals wait for clients to leave, and it has nothing to save.
        if self.process is not None:
            self.kill()


class Redis(Server):
    """Durable unless `settings` say otherwise; their underscores stand for hyphens."""

    def __init__(self, **settings):
        self.redis = pytest.importorskip("redis", reason="redis-py is not installed")
        super().__init__("redis-server")
        self.settings = {
            "bind": HOST,
            "port": self.port,
            "save": "",
            "appendonly": "yes",
            "appendfsync": "always",
            **settings,
        }
        password = settings.get("requirepass")
        login = f":{quote(password, safe='')}@" if password else ""
        self.url = f"redis://{login}{HOST}:{self.port}/0"

    def arguments(self):
        pairs = ((f"--{k.replace('_', '-')}", str(v)) for k, v in self.settings.items())
        return [word for pair in pairs for word in pair]

    def connect(self):
        return self.redis.Redis.from_url(self.url, decode_responses=True)

    def answers(self):
        try:
            with self.connect() as client:
                return client.ping()
        except self.redis.ConnectionError:
            return False
