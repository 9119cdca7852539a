"""The Prometheus metrics of one client or engine. docs/monitoring.md lists them."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric

from tercet import Client, StoreError
from tercet._engine import extension

#: The most names of tasks, and of workflows, that get series of their own.
_MOST_NAMES = 200
_TASK_BUCKETS = 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800
_COMMIT_BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30


class Metrics:
    """The client's `Meter`. Get it from `Metrics.of`, since a client has only one."""

    @classmethod
    def of(cls, client: Client) -> Metrics:
        return extension.meter_of(client, cls)

    def __init__(self, client: Client) -> None:
        self.health = extension.Health(client)
        self._registry = registry = CollectorRegistry()
        self._tasks: set[str] = set()
        self._workflows: set[str] = set()
        self._durations = Histogram(
            "tercet_task_duration_seconds",
            "How long attempts of tasks took to return or raise.",
            ["task"],
            buckets=_TASK_BUCKETS,
            registry=registry,
        )
        self._failures = Counter(
            "tercet_task_failures", "Attempts of tasks that failed.", ["task"], registry=registry
        )
        self._endings = Counter(
            "tercet_runs_ended",
            "Runs that ended in this process.",
            ["workflow", "status"],
            registry=registry,
        )
        self._commits = Histogram(
            "tercet_commit_duration_seconds",
            "How long commits to the store took.",
            buckets=_COMMIT_BUCKETS,
            registry=registry,
        )
        self._commit_failures = Counter(
            "tercet_commit_failures", "Commits to the store that failed.", registry=registry
        )

    def attempt_ended(self, task: str, seconds: float | None, has_failed: bool) -> None:
        task = _bounded(task, self._tasks)
        if seconds is not None:
            self._durations.labels(task).observe(seconds)
        # Also by 0, since `rate` does not see the step by which a series comes to exist.
        self._failures.labels(task).inc(has_failed)

    def run_ended(self, workflow: str, status: str) -> None:
        workflow = _bounded(workflow, self._workflows)
        for each in ("completed", "failed", "cancelled"):
            self._endings.labels(workflow, each).inc(each == status)

    def commit_ended(self, seconds: float, error: Exception | None) -> None:
        self._commits.observe(seconds)
        if error is not None:
            self._commit_failures.inc()
        self.health.commit_ended(error is not None)

    def collect(self) -> Iterator[Metric]:
        yield from self._registry.collect()
        if (active := self.health.active_runs) is not None:
            yield _gauge("worker_active_runs", "Runs that count toward max_runs here.", active)
        try:
            census = self.health.census()
        except StoreError:
            census = None
        yield _gauge("store_up", "Whether the store answered this scrape.", int(census is not None))
        if census is not None:
            yield _gauges("runs", "Runs in the store.", "status", census.runs)
            yield _gauge("held_runs", "Runs that wait to be mended.", census.runs["held"])
            yield _gauge(
                "oldest_pending_run_age_seconds",
                "The longest that a pending run has been ready for a worker to take.",
                census.oldest_pending_seconds,
            )
            yield _gauge("workers", "Live workers on the store.", census.workers)
            yield _gauges("schedules", "Schedules in the store.", "state", census.schedules)


def _bounded(name: str, known: set[str]) -> str:
    name = name.encode(errors="backslashreplace").decode()
    if len(known) < _MOST_NAMES:
        known.add(name)
    return name if name in known else "(other)"


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"tercet_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(f"tercet_{name}", meaning, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family
