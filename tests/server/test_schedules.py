def test_a_schedule_is_set_steered_and_removed(site):
    body = {"workflow": "echo", "kwargs": {"value": 7}, "cron": "0 0 29 2 *", "overlap": "enqueue"}
    made = site.put("schedules/a%2Fb", json=body).json()
    assert (made["name"], made["served"], len(made["next_times"])) == ("a/b", True, 5)
    assert site.get("schedules").json() == {"schedules": [made]}
    assert site.post("schedules/-/pause?schedule=a/b").json()["paused"]
    for status in (201, 200):
        assert site.post("schedules/a%2Fb/trigger", json={"run_id": "r"}).status_code == status
    assert site.result() == 7
    period = {"start": "2019-01-01", "end": 1_600_000_000}
    for runs in (["a/b@2020-02-29T00:00:00Z"], []):
        assert site.post("schedules/a%2Fb/backfill", json=period).json() == {"runs": runs}
    assert site.post("schedules/a%2Fb/resume").json() == made | {"last_run": "r"}
    assert site.post("schedules/a%2Fb/backfill", json={"start": []}).status_code == 400
    for wrong, status in ({"cron": "x"}, 400), ({"workflow": "x"}, 404), ({"args": [1]}, 422):
        assert site.put("schedules/a%2Fb", json=body | wrong).status_code == status
    assert [site.delete("schedules/a%2Fb").status_code for _ in range(2)] == [200, 404]
    assert site.get("schedules/a%2Fb").status_code == 404


def test_only_the_health_check_needs_no_token(open_site, monkeypatch):
    monkeypatch.setattr("tercet._engine.client.health.PATIENCE", 30)
    site = open_site(token="s3cret")
    assert site.get("health").json() == {"status": "ok", "problems": []}
    assert {site.get(path).status_code for path in ("metrics", "stats", "schedules")} == {401}
    site.headers["authorization"] = "Bearer s3cret"
    site.start("total", 1, until="waiting")
    site.post("runs/r/send", json={"channel": "numbers", "value": 1})
    site.reach("completed")
    assert site.get("stats").json()["runs"]["completed"] == 1
    assert 'tercet_task_duration_seconds_count{task="double"} 1.0' in site.get("metrics").text
