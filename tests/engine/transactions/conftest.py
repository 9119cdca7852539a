from tests.support.databases import app  # noqa: F401
