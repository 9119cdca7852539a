"""Names of stores as other tools write them or people mistype them, each with its error's cause.

The password is hunter2. Each is refused before any connection is made.
"""

_URL = "postgresql://me:hunter2@127.0.0.1:1/db"
_NO_LOGIN = "postgresql://127.0.0.1:1/db"

_BY_CAUSE = {
    "connection keywords": [
        "host=127.0.0.1 port=1 user=me password=hunter2",
        "  password = 'a hunter2' host=/run/nothing",
        "dbname=db",
        "Server=127.0.0.1;Port=1;User Id=me;Pwd=hunter2;",
        "Driver={PostgreSQL};UID=me;PWD={hunter2}",
        "127.0.0.1:1,password=hunter2,ssl=True",
        "127.0.0.1/db?password=hunter2",
        '{"host": "127.0.0.1", "password": "hunter2"}',
        "PGPASSWORD=hunter2",
    ],
    "in quotes": [
        f'"{_URL}"',
        f" '{_URL}'\n",
        f"\u201c{_URL}\u201d",
        f'"{_URL}',
        '"host=127.0.0.1 password=hunter2"',
        '":memory:"',
    ],
    "another language": [
        f"jdbc:{_NO_LOGIN}?user=me&password=hunter2",
        "JDBC:oracle:thin:me/hunter2@127.0.0.1:1:db",
    ],
    "looks like a URL": [
        f"DATABASE_URL={_URL}",
        f"psql {_URL}",
        _URL.replace("://", "//"),
        _URL.replace("://", ":"),
        _URL.replace("/", "\\"),
        _URL.removeprefix("postgresql"),
        "pgsql:host=127.0.0.1;password=hunter2",
        "me:/hunter2@127.0.0.1/db",
    ],
    "no URL scheme": [
        "me:hunter2@127.0.0.1:1/db",
        "me:hunter2/@#?@localhost",
        "//me:hunter2@127.0.0.1/db",
        ":hunter2@localhost",
        "me@localhost/db",
        "db.example:5432/db",
        "db.example:5432:db:me:hunter2",
        "[::1]:6379",
        "localhost/db",
    ],
    "name of a variable": ["$DATABASE_URL", "${DATABASE_URL}", "%DATABASE_URL%"],
    "Write postgresql:// for": [_URL.replace("://", "+psycopg://")],
    "no store for mysql": [_URL.replace("postgresql", "MySQL")],
    "password in the wrong place": [
        f"{_NO_LOGIN}&password=hunter2",
        f"{_NO_LOGIN} password=hunter2",
        f"{_NO_LOGIN}?sslmode=disable;password=hunter2",
        f"{_NO_LOGIN}?schema=a?Password=hunter2",
        "redis://127.0.0.1:1/0;password=hunter2",
    ],
    "unknown or incomplete option": [f"{_NO_LOGIN}?PWD=a&hunter2", f"{_NO_LOGIN}?password:hunter2"],
}
MISTAKES = {name: cause for cause, names in _BY_CAUSE.items() for name in names}
