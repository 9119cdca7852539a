"""Inside FastAPI, under a prefix, on uvicorn and asyncio."""


def test_the_api_works_under_a_prefix(mounted, caplog):
    reply = mounted.post("runs", json={"workflow": "total", "args": [1], "run_id": "a/b c"})
    assert reply.headers["location"] == "/ops/tercet/runs/a%2Fb%20c"
    assert (
        mounted.post("runs/a%2Fb%20c/call", json={"name": "add", "args": [1]}).json()["result"] == 1
    )
    with mounted.stream("GET", "runs/a%2Fb%20c/events") as abandoned:
        assert "event: run_started" in abandoned.iter_lines()
    with mounted.stream("GET", "runs/a%2Fb%20c/events") as stream:
        mounted.post("runs/a%2Fb%20c/send", json={"channel": "numbers", "value": 2})
        assert "event: run_completed" in list(stream.iter_lines())
    assert mounted.result("a/b c") == 5
    assert mounted.get("runs/nope").json()["error"]["type"] == "RunNotFound"
    assert mounted.get("runs", headers={"Host": "other.example"}).status_code == 403
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
