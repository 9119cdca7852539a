"""OpenTelemetry spans: one for each run, and one for each attempt of a task that executes.

A run outlives processes, so its span cannot be held open. Its ids are worked out from its row, so
that every process gives its tasks the same parent, and the one that sees it end records the span
itself, from start to finish. Only the caller's trace context is stored, in the run's labels.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tercet._dsl.context import WorkflowContext
from tercet._engine.state import workflow_span
from tercet._engine.state.tracer import TracedTask
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet._journal.entries import ENDINGS, Entry, Kind, Origin, owner_of
from tercet.stores._protocol import RunRow

# Not the application's propagators, since baggage may hold what must not be stored.
_W3C = TraceContextTextMapPropagator()


def labels_of(context: Context | None) -> dict[str, str]:
    labels: dict[str, str] = {}
    _W3C.inject(labels, context)
    return labels


def _under(span: Span, context: Context | None = None) -> Context:
    return trace.set_span_in_context(span, context)


@attrs.frozen
class _Ids:
    """Stands in for the SDK's generator of ids, for one span."""

    trace_id: int
    span_id: int

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False


class OtelRunTrace:
    def __init__(self, row: RunRow, entries: Sequence[Entry]) -> None:
        self._tracer: Any = trace.get_tracer("tercet")
        self._name = f"run {row.lane.workflow}"
        self._about = {"tercet.run.id": row.id, "tercet.workflow": row.lane.workflow}
        self._row = row
        #: The spans of the attempts under way, by their scopes.
        self._tasks: dict[str, Span] = {}
        labels = Origin.load(row.id, entries[0].data).labels
        headers = labels if type(labels) is dict else {}
        texts = {name: text for name, text in headers.items() if type(text) is str}
        self._caller = _W3C.extract(texts, Context())
        # A failed run's span is over, so a retry of it has a new one in the same trace.
        seq, self._began = 0, row.created
        for entry, following in itertools.pairwise(entries):
            if entry.kind in ENDINGS and following.now > row.created:
                seq, self._began = entry.seq, following.now
        self._own = self._context(seq)
        self._span = NonRecordingSpan(self._own)

    def _context(self, life: int) -> SpanContext:
        caller = trace.get_current_span(self._caller).get_span_context()
        identity = self._row.id, f"{self._row.created:.3f}"
        trace_id = caller.trace_id or int(digest(*identity, size=16), 16)
        span_id = int(digest(*identity, str(life), size=8), 16)
        sampled = caller.trace_flags.sampled or not caller.is_valid
        if sampler := getattr(self._tracer, "sampler", None):
            kind = trace.SpanKind.INTERNAL
            verdict = sampler.should_sample(self._caller, trace_id, self._name, kind, self._about)
            sampled = verdict.decision.is_sampled()
        flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
        return SpanContext(trace_id, span_id, False, flags, caller.trace_state)

    def _parent_of(self, call_id: str) -> Span:
        while call_id := owner_of(call_id):
            if call_id in self._tasks:
                return self._tasks[call_id]
        return self._span

    def labels_for(self, call_id: str) -> dict[str, str]:
        """The labels of the child that this call spawns."""
        return labels_of(_under(self._parent_of(call_id), Context()))

    def enter(self, workflow: WorkflowContext) -> None:
        """Give a parent to the spans that a workflow's own code makes."""
        workflow_span.enter(workflow, self._parent_of(workflow.machine.scope).get_span_context())

    @contextlib.contextmanager
    def attempt(
        self, task_call: TracedTask, number: int, is_stopped: Callable[[], bool]
    ) -> Iterator[None]:
        about = {
            "tercet.task": task_call.name,
            "tercet.call": task_call.id,
            "tercet.attempt": number,
            "tercet.resumed": task_call.resumed,
        }
        with self._tracer.start_as_current_span(
            f"task {task_call.name}",
            _under(self._parent_of(task_call.id)),
            attributes=self._about | about,
            # The SDK would record an exception's own message, which may quote what is hidden.
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            self._tasks[task_call.scope] = span
            # Unless it returns or raises, it is cancelled or its run is leaving this process.
            outcome = None
            try:
                yield
                outcome = "completed"
            except Exception as error:
                outcome = "failed"
                if span.is_recording():
                    _record_error(span, codec.dump_error(error))
                raise
            finally:
                self._tasks.pop(task_call.scope, None)
                ending = "stopped" if is_stopped() else outcome or "cancelled"
                span.set_attribute("tercet.outcome", ending)

    def ended(self, kind: Kind, data: codec.Json, at: float) -> None:
        """Record the run's span. Its last entry is committed, so no other process will."""
        if not self._own.trace_flags.sampled:
            return
        # Another vendor's tracer chooses its own ids, which puts the span beside its tasks.
        tracer, parent = self._tracer, _under(self._span, Context())
        if hasattr(tracer, "id_generator"):
            tracer, parent = copy.copy(tracer), self._caller
            tracer.id_generator = _Ids(self._own.trace_id, self._own.span_id)
        about = self._about | {"tercet.queue": self._row.lane.queue, "tercet.outcome": kind.value}
        span = tracer.start_span(self._name, parent, attributes=about, start_time=_ns(self._began))
        if kind is Kind.FAILED:
            _record_error(span, data, _ns(at))
        span.end(_ns(max(at, self._began)))


def _record_error(span: Span, data: codec.Json, timestamp: int | None = None) -> None:
    error = codec.plain(data)
    span.set_status(StatusCode.ERROR, codec.describe_error(data))
    event = {
        "exception.type": error["type"],
        "exception.message": error["message"],
        "exception.stacktrace": error.get("traceback", ""),
    }
    span.add_event("exception", event, timestamp)


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)
