"""What the PostgreSQL and Redis stores share.

Both servers hold the same few procedures, in PL/pgSQL and in Lua, that take and return JSON. Each
call is one request, so the server never holds a lock while it waits for a client.
"""
