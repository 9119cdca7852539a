"""A run's stream, as server-sent events."""

import json

from tercet.server import _events
from tests.support.servers import wait_until


def frames(reply):
    """Each frame's fields. A comment is the field with no name."""
    fields = {}
    for line in reply.iter_lines():
        if line:
            name, _, value = line.partition(":")
            fields[name] = json.loads(value) if name == "data" else value.strip()
        else:
            yield fields
            fields = {}


def events(reply):
    return (frame for frame in frames(reply) if "event" in frame)


def test_events_arrive_while_the_run_goes_on(open_site):
    open_site()
    site = open_site(workflows=())
    site.start("total", 2)
    with site.stream("GET", "runs/r/events") as reply:
        assert reply.headers["content-type"].startswith("text/event-stream")
        stream = events(reply)
        for number, total in [(1, 2), (2, 6)]:
            site.post("runs/r/send", json={"channel": "numbers", "value": number})
            emit = next(each for each in stream if each["event"] == "emit")
            assert emit["data"]["data"] == {"sum": total}
            assert emit["id"] == str(emit["data"]["cursor"])
        *_, completed, end = stream
    assert completed["event"] == "run_completed"
    assert end == {"event": "end", "data": {"status": "completed"}}


def test_a_reader_resumes_after_any_event_with_no_gap_or_repeat(site):
    words = ["one\n\nevent: x\n", "two\r", "three\u2028"]
    site.start("talk", words)
    site.post("runs/r/send", json={"channel": "numbers", "value": 0})
    site.reach("completed")
    whole = list(events(site.get("runs/r/events")))
    emitted = [each["data"] for each in whole if each["event"] == "emit"]
    assert [each["data"] for each in emitted] == [*words[:2], *words]
    assert [each["attempt"] for each in emitted] == [1, 1, 2, 2, 2]
    for index, event in enumerate(whole[:-2], 1):
        by_header = site.get("runs/r/events?after=0", headers={"Last-Event-ID": event["id"]})
        by_query = site.get("runs/r/events", params={"after": event["id"]})
        assert list(events(by_header)) == list(events(by_query)) == whole[index:]
    assert site.get("runs/r/events", headers={"Last-Event-ID": whole[-2]["id"]}).status_code == 204
    assert site.get("runs/r/events", headers={"Last-Event-ID": "x"}).status_code == 400


def test_a_long_stream_arrives_whole(site):
    words = [str(number) for number in range(3000)]
    site.start("talk", words)
    site.post("runs/r/send", json={"channel": "numbers", "value": 0})
    emitted = [
        each["data"] for each in events(site.get("runs/r/events")) if each["event"] == "emit"
    ]
    assert [each["data"] for each in emitted if each["attempt"] == 2] == words


def test_a_quiet_stream_is_kept_alive(site, monkeypatch):
    monkeypatch.setattr(_events, "KEEP_ALIVE", 0.02)
    site.start("total", 1)
    with site.stream("GET", "runs/r/events") as reply:
        assert {"": ""} in frames(reply)


def test_a_reader_that_leaves_is_forgotten(site, caplog):
    site.start("total", 1, until="waiting")
    with site.stream("GET", "runs/r/events") as reply:
        stream = events(reply)
        next(stream)
        assert site.portal.call(list, site.client._watcher)
    wait_until(lambda: not site.portal.call(list, site.client._watcher), "the watch to end")
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_held_run_ends_its_stream(held_site):
    assert list(events(held_site.get("runs/r/events")))[-1]["data"] == {"status": "held"}
