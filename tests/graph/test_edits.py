"""What `update_state` leaves pending, and how the history shows it."""

from tests.graph.support import THREAD, graph


def results(app):
    return {
        each.metadata["step"]: [task.result for task in each.tasks]
        for each in app.get_state_history(THREAD)
    }


def test_standing_in_for_a_node_keeps_a_pending_join(saver):
    builder = graph("> a > side, > b, join").add_edge(["a", "b"], "join")
    app = builder.compile(saver, scheduler="superstep", interrupt_before=["side"])
    app.invoke({}, THREAD)
    app.update_state(THREAD, {"log": ["edit"]}, as_node="side")
    assert app.invoke(None, THREAD)["log"] == ["a", "b", "edit", "join"]


def test_standing_in_for_a_node_keeps_a_pending_deferred_node(saver):
    builder = graph("> a, > last", options={"last": {"defer": True}})
    app = builder.compile(saver, scheduler="superstep", interrupt_before=["last"])
    app.invoke({}, THREAD)
    app.update_state(THREAD, {"log": ["edit"]}, as_node="a")
    assert app.invoke(None, THREAD)["log"] == ["a", "edit", "last"]


def test_a_result_shows_at_the_checkpoint_that_it_ran_from(saver, scheduler):
    app = graph("> a > b").compile(saver, scheduler=scheduler, interrupt_before=["b"])
    app.invoke({}, THREAD)
    app.update_state(THREAD, {"x": 1})
    app.invoke(None, THREAD)
    assert (results(app)[1], results(app)[2]) == ([None], [{"log": ["b"]}])


def test_a_result_shows_at_an_edit_of_a_finished_thread(saver, scheduler):
    app = graph("> a > b").compile(saver, scheduler=scheduler)
    app.invoke({}, THREAD)
    app.update_state(THREAD, {"x": 1}, as_node="a")
    app.invoke(None, THREAD)
    assert results(app)[3] == [{"log": ["b"]}]
