"""The HTTP API and the inspector, as an ASGI app. docs/http.md lists the routes."""

try:
    from tercet.server._app import create_app
    from tercet.server._monitoring import Monitor
    from tercet.server._serving import serve
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in ("starlette", "hypercorn", "prometheus_client"):
        raise
    raise ImportError(
        f"tercet's server needs {error.name}. Install tercet with its `server` extra: from a "
        "checkout, pip install '.[server]'"
    ) from None

__all__ = ["Monitor", "create_app", "serve"]
