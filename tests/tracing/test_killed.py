import json

from tests.support.processes import Script

SOURCE = """
import tercet
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

provider = TracerProvider()
exporter = ConsoleSpanExporter(
    out=open("spans.jsonl", "a"), formatter=lambda span: span.to_json(None) + "\\n"
)
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

@tercet.task
async def step(name):
    with trace.get_tracer("app").start_as_current_span(f"inside {name}"):
        mark(name)

@tercet.workflow
async def child():
    await step("c")

@tercet.workflow
async def flow():
    await step("a")
    await step("b")
    await (await tercet.spawn(child)).result()

tercet.run(flow, run_id="r")
"""


def test_one_trace_holds_across_kills_and_no_span_repeats(tmp_path):
    app = Script(tmp_path, SOURCE)
    app.crash(at="b")
    app.crash(at="c")
    app.run()
    spans = [json.loads(line) for line in (tmp_path / "spans.jsonl").read_text().splitlines()]
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    assert len({span["context"]["trace_id"] for span in spans}) == 1
    assert [(span["name"], span["parent_id"] and names[span["parent_id"]]) for span in spans] == [
        ("inside a", "task step"),
        ("task step", "run flow"),
        ("inside b", "task step"),
        ("task step", "run flow"),
        ("inside c", "task step"),
        ("task step", "run child"),
        ("run child", "run flow"),
        ("run flow", None),
    ]
    tasks = [span["attributes"] for span in spans if span["name"] == "task step"]
    assert [each["tercet.resumed"] for each in tasks] == [False, True, True]
    assert spans[-1]["start_time"] < spans[0]["start_time"]
