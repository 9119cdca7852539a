"""The current OpenTelemetry span in workflow code. Import this only while tracing is on."""

from __future__ import annotations

from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext

from tercet._dsl.context import WorkflowContext
from tercet._machine import Machine


class _WorkflowSpan(NonRecordingSpan):
    """A span that is started under this one during a replay is not sampled."""

    def __init__(self, context: SpanContext, machine: Machine) -> None:
        super().__init__(context)
        self._machine = machine
        self._unsampled = SpanContext(context.trace_id, context.span_id, is_remote=False)

    def get_span_context(self) -> SpanContext:
        return super().get_span_context() if self._machine.is_live else self._unsampled


def enter(workflow: WorkflowContext, parent: SpanContext) -> None:
    machine = workflow.machine
    machine._context.run(
        otel_context.attach, trace.set_span_in_context(_WorkflowSpan(parent, machine), Context())
    )


def mute(workflow: WorkflowContext) -> None:
    enter(workflow, SpanContext(1, 1, is_remote=False))
