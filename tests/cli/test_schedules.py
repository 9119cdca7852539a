import json
import re
import signal
import urllib.request
from pathlib import Path

APP = """
import logging, tercet

@tercet.task
def charge():
    logging.warning("about to charge")
    logging.warning("%d", "a message that does not fit its arguments")
    raise ConnectionError("psp down")

@tercet.workflow
async def order():
    await charge.options(retry=tercet.Retry(attempts=1))()
"""


def test_a_schedule_is_set_steered_and_removed(cli):
    made = cli("schedule", "set", "leap", "shop.py:echo", 7, "--cron", "0 9 29 2 *", "--pinned")
    assert "is next due at" in made.stdout and "No live worker serves echo" in made.stderr
    assert cli("--store", "tercet.db", "schedule", "pause", "leap").stdout.endswith("is paused\n")
    assert re.search(r"leap +echo .* paused +no worker serves it", cli("schedules").stdout)
    for printed in ("leap@2020-02-29T09:00:00Z\n", ""):
        assert cli("schedule", "backfill", "leap", "2020-01-01", "2020-02-29").stdout == printed
    run_id = cli.json("schedule", "trigger", "leap")["id"]
    assert cli.json("show", run_id)["pinned"]
    cli("export", "--all", "-o", "all.json")
    cli("import", "all.json", "--store", "new.db")
    assert cli.json("schedules", "--store", "new.db") == cli.json("schedules")
    cli.settle("shop.py:echo")
    assert cli.json("show", run_id)["result"] == 7
    assert not cli.json("schedule", "resume", "leap")["paused"]
    assert "2030-01-31" in cli.error("schedule", "backfill", "leap", "31/01/2020")
    cli("schedule", "remove", "leap")
    assert "no schedule named 'leap'" in cli.error("schedule", "pause", "leap", code=3)
    assert cli.json("schedules") == []


def test_a_worker_logs_its_failures_and_serves_its_metrics(cli):
    Path("app.py").write_text(APP)
    cli("run", "app.py", "--detach", "--run-id", "o")
    worker = cli.start("worker", "app.py", "--port", 0)
    said = ""
    while "error: Run 'o' of order failed: ConnectionError: psp down" not in said:
        said += (line := worker.stderr.readline())
        assert line, said
    assert " warning: [o charge] about to charge\n" in said
    assert " warning: Task 'charge' of run 'o' failed in attempt 1: ConnectionError" in said
    url = re.search(r"(http://127.0.0.1:\d+/)health", said)[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert json.load(opener.open(f"{url}health"))["status"] == "ok"
    assert b'tercet_task_failures_total{task="charge"} 1.0' in opener.open(f"{url}metrics").read()
    assert "Cannot listen on" in cli.error("worker", "app.py", "--port", url.split(":")[2][:-1])
    worker.send_signal(signal.SIGTERM)
    worker.communicate(timeout=60)
    assert worker.returncode == 0
