"""The default scheduler, in virtual time."""

import itertools

import pytest
import trio

from tercet._journal.entries import FORMAT
from tercet.graph import (
    END,
    START,
    Command,
    GraphRecursionError,
    InvalidUpdateError,
    Send,
    interrupt,
)
from tests.graph.support import THREAD, asks, graph, logs, questions, routes

pytestmark = pytest.mark.trio


class Starts(list):
    """Makes nodes that note when they started, and on what."""

    def node(self, name, seconds=0):
        async def node(state):
            self.append((name, round(trio.current_time()), sorted(state["log"], key=str)))
            await trio.sleep(seconds)
            return {"log": [name]}

        return node

    def of(self, name):
        return [start[1:] for start in self if start[0] == name]


@pytest.fixture
def starts():
    return Starts()


@pytest.mark.parametrize(("scheduler", "at"), [("independent", 1), ("superstep", 10)])
async def test_a_fast_branch_does_not_wait_for_a_slow_one(
    scheduler, at, starts, maybe_saver, autojump_clock
):
    nodes = {"slow": logs("slow", 10), "fast": logs("fast", 1), "next": starts.node("next")}
    app = graph("> slow, > fast > next", **nodes).compile(maybe_saver, scheduler=scheduler)
    await app.ainvoke({}, THREAD)
    assert [when for when, _ in starts.of("next")] == [at]


@pytest.mark.parametrize("seconds", [(1, 2, 2), (3, 2, 2), (5, 2, 2)])
async def test_a_join_runs_once_and_sees_both_branches_in_any_order(
    seconds, starts, maybe_saver, autojump_clock
):
    nodes = {name: logs(name, time) for name, time in zip(["a", "b1", "b2"], seconds, strict=True)}
    app = graph("> a > j, > b1 > b2 > j", j=starts.node("j"), **nodes).compile(maybe_saver)
    await app.ainvoke({}, THREAD)
    assert starts.of("j") == [(max(seconds[0], 4), ["a", "b1", "b2"])]


async def test_a_join_does_not_wait_for_a_branch_that_the_router_did_not_pick(
    maybe_saver, autojump_clock
):
    builder = graph("> pick, a > j, b > j").add_conditional_edges("pick", lambda s: "a", ["a", "b"])
    assert (await builder.compile(maybe_saver).ainvoke({}, THREAD))["log"] == ["pick", "a", "j"]


async def test_a_node_after_a_loop_runs_every_lap(starts, maybe_saver, autojump_clock):
    builder = graph("> listen > respond", listen=logs("listen", 1), respond=starts.node("respond"))
    again = lambda state: "listen" if state["log"].count("listen") < 3 else END  # noqa: E731
    builder.add_conditional_edges("listen", again, ["listen", END])
    await builder.compile(maybe_saver).ainvoke({}, THREAD)
    assert [when for when, _ in starts.of("respond")] == [1, 2, 3]


async def test_a_join_inside_a_loop_does_not_wait_for_the_next_lap(starts, autojump_clock):
    nodes = {"top": logs("top", 5), "b": logs("b", 1), "j": starts.node("j")}
    builder = graph("> top > a > j, top > b > j", **nodes)
    builder.add_conditional_edges("top", lambda s: "top" if len(s["log"]) < 2 else [], ["top"])
    await builder.compile().ainvoke({})
    assert [when for when, _ in starts.of("j")] == [6, 11]


async def test_a_join_knows_paths_from_hints_and_from_undeclared_entries(starts, autojump_clock):
    async def far(state):
        await trio.sleep(3)
        return Command(goto="j")

    options = {"far": {"destinations": ["j"]}}
    builder = graph("> a > j, b > j", options=options, far=far, a=logs("a", 1), j=starts.node("j"))
    await builder.add_conditional_edges(START, routes("b", "far")).compile().ainvoke({})
    assert starts.of("j") == [(3, ["a", "b"])]


JOIN = "j"


async def goes_to_the_join(state):
    await trio.sleep(2)
    return Command(update={"log": ["b"]}, goto="j")


async def names_the_join(state):
    return ["j"] if state["log"] else []


async def names_a_constant(state):
    return JOIN


@pytest.mark.parametrize("router", [None, names_the_join, names_a_constant])
async def test_a_join_waits_for_a_route_that_only_the_code_names(
    router, starts, maybe_saver, autojump_clock
):
    slow = logs("b", 2) if router else goes_to_the_join
    builder = graph("> a > j, > b", b=slow, j=starts.node("j"))
    if router:
        builder.add_conditional_edges("b", router)
    await builder.compile(maybe_saver).ainvoke({}, THREAD)
    assert starts.of("j") == [(2, ["a", "b"])]


async def test_a_word_that_is_no_route_holds_no_node_up(starts, autojump_clock):
    async def mentions(state):
        await trio.sleep(2)
        return {"log": ["j"]}

    async def reads_a_key(state):
        return state.get("x", [])

    builder = graph("> a > j, a > x, > b", b=mentions, j=starts.node("j"), x=starts.node("x"))
    await builder.add_conditional_edges("b", reads_a_key).compile().ainvoke({})
    assert starts.of("j") == starts.of("x") == [(0, ["a"])]


def picks(*choices, seconds=0):
    """A node whose routes, one for each of its runs, are nowhere in its code."""
    left = iter(choices)

    async def node(state):
        await trio.sleep(seconds)
        return Command(goto=next(left))

    return node


@pytest.mark.parametrize(
    ("edges", "target"), [("> b", "j"), ("> c > d > b", "j"), ("> b, worker > j", "worker")]
)
async def test_a_join_that_has_missed_an_undeclared_route_does_not_run_again(
    edges, target, starts, maybe_saver, autojump_clock
):
    nodes = {"b": picks(target, seconds=2), "j": starts.node("j")}
    app = graph(f"> a > j > end, {edges}", **nodes).compile(maybe_saver)
    with pytest.raises(InvalidUpdateError, match=f"'j' would .* 'b', whose route to '{target}'"):
        await app.ainvoke({}, THREAD)
    assert len(starts.of("j")) == 1


async def test_a_join_that_an_undeclared_route_triggers_waits_for_the_declared_ones(
    starts, maybe_saver, autojump_clock
):
    nodes = {"a": logs("a", 2), "b": picks("j"), "j": starts.node("j")}
    await graph("> a > j, > b", **nodes).compile(maybe_saver).ainvoke({}, THREAD)
    assert starts.of("j") == [(2, ["a"])]


async def test_a_join_may_run_for_each_undeclared_route(starts, autojump_clock):
    nodes = {"b": picks("j", seconds=2), "j": starts.node("j")}
    await graph("> a > j, > b", options={"j": {"join": "any"}}, **nodes).compile().ainvoke({})
    assert [when for when, _ in starts.of("j")] == [0, 2]


@pytest.mark.parametrize(
    ("edges", "routes"),
    [
        ("> j > b", {"b": ["j", []]}),
        ("> a > j, a > b", {"b": ["a", []]}),
        ("> top, a > j", {"top": [["a", "b"], "c"], "b": ["top"], "c": ["j"]}),
    ],
)
async def test_an_undeclared_loop_beside_another_branch_runs_its_nodes_again(
    edges, routes, starts, autojump_clock
):
    nodes = {name: picks(*choices, seconds=1) for name, choices in routes.items()}
    builder = graph(f"{edges}, > slow", slow=logs("slow", 100), j=starts.node("j"), **nodes)
    await builder.compile().ainvoke({})
    assert len(starts.of("j")) == 2


async def test_a_join_is_not_repeated_for_a_slow_branch_of_an_earlier_lap(starts, autojump_clock):
    nodes = {"j": starts.node("j"), "quick": picks("j", [], seconds=1)}
    nodes["slow"] = picks("j", [], [], seconds=5)
    builder = graph("> j > fork > quick, fork > slow", options={"slow": {"join": "any"}}, **nodes)
    with pytest.raises(InvalidUpdateError, match=r"'j' would .* 'slow', whose route to 'j'"):
        await builder.compile().ainvoke({})
    assert [when for when, _ in starts.of("j")] == [0, 1]


async def test_a_route_that_did_not_lead_to_a_join_makes_no_lap(autojump_clock):
    nodes = {"j": picks("c", seconds=2), "b": picks("c", seconds=1), "c": picks("j", [], seconds=2)}
    with pytest.raises(InvalidUpdateError, match="'j' would run a second time"):
        await graph("> j, > b", options={"c": {"join": "any"}}, **nodes).compile().ainvoke({})


async def test_a_node_that_has_waited_for_another_may_send_it_round_again(starts, autojump_clock):
    options = {"j": {"destinations": ["b"]}}
    nodes = {"j": starts.node("j", 1), "b": picks("j"), "slow": logs("slow", 100)}
    await graph("> j, > b, > slow", options=options, **nodes).compile().ainvoke({})
    assert [when for when, _ in starts.of("j")] == [0, 1]


async def test_a_lap_may_reach_an_undeclared_route_through_a_barrier(starts, autojump_clock):
    nodes = {"j": starts.node("j"), "b": logs("b", 2), "both": picks("j")}
    builder = graph("> j, > b", **nodes).add_edge(["j", "b"], "both")
    await builder.compile().ainvoke({})
    assert [when for when, _ in starts.of("j")] == [0, 2]


async def test_a_turn_from_the_first_release_knows_only_declared_routes(
    saver, monkeypatch, autojump_clock
):
    app = graph("> a > j, > b > ask", b=goes_to_the_join, ask=asks("?")).compile(saver)
    with monkeypatch.context() as first_release:
        first_release.setitem(FORMAT, "machine", 1)
        await app.ainvoke({}, THREAD)
    assert (await app.ainvoke(Command(resume="yes"), THREAD))["log"].count("j") == 2


async def test_join_any_runs_for_each_trigger_at_once(starts, maybe_saver, autojump_clock):
    nodes = {"a": logs("a", 1), "b": logs("b", 2), "j": starts.node("j", 5)}
    builder = graph("> a > j, > b > j", options={"j": {"join": "any"}}, **nodes)
    await builder.compile(maybe_saver).ainvoke({}, THREAD)
    assert starts.of("j") == [(1, ["a"]), (2, ["a", "b"])]


async def test_nodes_that_hold_only_each_other_start_oldest_first_beside_a_busy_one(
    starts, autojump_clock
):
    nodes = {"slow": logs("slow", 100), "p": starts.node("p", 1), "q": starts.node("q", 1)}
    options = {"p": {"destinations": ["q"]}, "q": {"destinations": ["p"]}}
    await graph("> p, > q, > slow", options=options, **nodes).compile().ainvoke({})
    assert starts == [("p", 0, []), ("q", 1, ["p"])]


async def test_a_list_edge_waits_for_all_its_sources_and_all_their_sends(
    starts, maybe_saver, autojump_clock
):
    async def work(seconds):
        await trio.sleep(seconds)
        return {"log": [f"w{seconds}"]}

    builder = graph("> a", work=work, other=work, j=starts.node("j")).add_edge(["a", "work"], "j")
    sends = [Send("work", 2), Send("work", 1), Send("other", 9)]
    builder.add_conditional_edges(START, routes(*sends))
    await builder.compile(maybe_saver).ainvoke({}, THREAD)
    assert starts.of("j") == [(2, ["a", "w1", "w2"])]


async def test_a_deferred_node_waits_for_everything_else(
    scheduler, starts, maybe_saver, autojump_clock
):
    nodes = {"c": logs("c", 4), "last": starts.node("last")}
    builder = graph("> a > last, > b > c > d", options={"last": {"defer": True}}, **nodes)
    await builder.compile(maybe_saver, scheduler=scheduler).ainvoke({}, THREAD)
    assert starts.of("last") == [(4, ["a", "b", "c", "d"])]


def mapping(times, edges="work > reduce", **more):
    async def work(item):
        await trio.sleep(times[item])
        return {"log": [item]}

    sends = [Send("work", item) for item in range(len(times))]
    return graph(edges, work=work, **more).add_conditional_edges(START, routes(*sends), ["work"])


@pytest.mark.parametrize("times", list(itertools.permutations([1, 3, 5])))
async def test_map_reduce_keeps_its_order_while_another_branch_moves(times, autojump_clock):
    app = mapping(times, "work > reduce, > s > t > u", s=logs("s", 2), t=logs("t", 2)).compile()
    log = (await app.ainvoke({}))["log"]
    assert log == ["s", "t", 0, 1, 2, "u", "reduce"]
    assert trio.current_time() == 5


@pytest.mark.parametrize("answered", ["bca", "cba"])
async def test_map_reduce_keeps_its_order_in_whatever_order_it_is_answered(saver, answered):
    async def work(item):
        interrupt(item)
        return {"log": [item]}

    sends = routes(*(Send("work", item) for item in "abc"))
    builder = graph("work > reduce", work=work).add_conditional_edges(START, sends, ["work"])
    result = await builder.compile(saver).ainvoke({}, THREAD)
    ids = {each.value: each.id for each in result["__interrupt__"]}
    for count, item in enumerate(answered, 1):
        result = await builder.compile(saver).ainvoke(Command(resume={ids[item]: "yes"}), THREAD)
        assert result["log"][:count] == sorted(answered[:count])
    assert result["log"] == [*"abc", "reduce"]


async def test_a_node_that_one_send_triggers_early_sees_that_sends_update(starts, autojump_clock):
    options = {"each": {"join": "any"}}
    await (
        mapping([2, 1], "work > each", options=options, each=starts.node("each"))
        .compile()
        .ainvoke({})
    )
    assert starts.of("each") == [(1, [1]), (2, [0, 1, "each"])]


@pytest.mark.parametrize("by_config", [False, True])
async def test_max_parallel_bounds_the_nodes_that_execute(
    by_config, scheduler, maybe_saver, autojump_clock
):
    app = mapping([1] * 6).compile(
        maybe_saver, scheduler=scheduler, max_parallel=None if by_config else 2
    )
    result = await app.ainvoke({}, {"thread_id": 1, "max_concurrency": 2 if by_config else 5})
    assert (result["log"], round(trio.current_time())) == ([0, 1, 2, 3, 4, 5, "reduce"], 3)


async def test_state_is_fixed_when_a_node_is_ready_and_not_when_it_gets_a_slot(
    starts, maybe_saver, autojump_clock
):
    nodes = {name: starts.node(name, 1) for name in "abc"}
    await graph("> a > c, > b", **nodes).compile(maybe_saver, max_parallel=1).ainvoke({}, THREAD)
    assert [log for _, log in starts.of("a") + starts.of("b")] == [[], []]


@pytest.mark.parametrize("late", [0, 5])
async def test_two_nodes_of_one_depth_cannot_write_different_values(
    late, scheduler, maybe_saver, autojump_clock
):
    nodes = {"b": logs("b", late), "a2": lambda s: {"x": 1}, "b2": lambda s: {"x": 2}}
    app = graph("> a > a2 > a3, > b > b2", **nodes).compile(maybe_saver, scheduler=scheduler)
    with pytest.raises(InvalidUpdateError, match=r"key 'x': node '.2' and node '.2'"):
        await app.ainvoke({}, THREAD)


@pytest.mark.parametrize("second", [{"x": 1}, {"x": 0}])
async def test_an_equal_or_unchanged_value_is_no_conflict(second, maybe_saver, autojump_clock):
    app = graph("> a, > b", a=lambda s: {"x": 1}, b=lambda s: second).compile(maybe_saver)
    assert (await app.ainvoke({"x": 0}, THREAD))["x"] == 1


async def test_without_a_schema_the_later_name_wins_whoever_finishes_last(autojump_clock):
    async def a(state):
        await trio.sleep(1)
        return {"x": "a"}

    async def b(state):
        return {"x": "b"}

    assert await graph("> a, > b", dict, a=a, b=b).compile().ainvoke({}) == {"x": "b"}


async def test_lock_holders_take_turns_and_see_each_others_writes(maybe_saver, autojump_clock):
    async def spend(state):
        await trio.sleep(1)
        return {"x": state["x"] - 1}

    options = {"a": {"locks": ["x", "log"]}, "b": {"locks": ["log", "x"]}, "c": {"locks": ["x"]}}
    builder = graph("> a, > b, > free", options=options, a=spend, b=spend, c=spend, free=logs(0, 2))
    builder.add_conditional_edges(START, routes(Send("c", {"x": 99}), Send("c", {})))
    result = await builder.compile(maybe_saver).ainvoke({"x": 10}, THREAD)
    assert (result["x"], round(trio.current_time())) == (6, 4)


async def test_a_lock_is_held_through_an_interrupt(saver, autojump_clock):
    def approve(state):
        return {"x": state["x"] - interrupt("how much?")}

    options = {name: {"locks": ["x"]} for name in "ab"}
    app = graph("> a, > b", options=options, a=approve, b=lambda s: {"x": s["x"] * 2}).compile(
        saver
    )
    assert (await app.ainvoke({"x": 10}, THREAD))["x"] == 10
    assert (await app.ainvoke(Command(resume=3), THREAD))["x"] == 14


async def test_an_interrupt_blocks_only_its_node_and_frees_its_slot(maybe_saver, autojump_clock):
    app = graph("> ask > j, > b > c > j", ask=asks("?"), b=logs("b", 5)).compile(
        maybe_saver, max_parallel=1
    )
    result = await app.ainvoke({}, THREAD)
    assert (result["log"], questions(result)) == (["b", "c"], ["?"])


async def test_an_interrupted_node_runs_again_on_current_state(saver, autojump_clock):
    def ask(state):
        return {"log": [[interrupt("?"), state["log"]]]}

    app = graph("> ask, > b", ask=ask).compile(saver)
    await app.ainvoke({}, THREAD)
    assert (await app.ainvoke(Command(resume=1), THREAD))["log"] == ["b", [1, ["b"]]]


async def test_a_breakpoint_holds_only_its_own_branch(saver, autojump_clock):
    app = graph("> a > b, > c > d > e").compile(
        saver, interrupt_before=["b"], interrupt_after=["d"]
    )
    assert sorted((await app.ainvoke({}, THREAD))["log"]) == ["a", "c", "d"]
    assert (await app.aget_state(THREAD)).next == ("b", "e")
    assert sorted((await app.ainvoke(None, THREAD))["log"]) == list("abcde")


async def test_finish_ends_the_run_and_cancels_the_other_branches(
    scheduler, maybe_saver, autojump_clock
):
    async def stop(state):
        await trio.sleep(2)
        return Command(update={"log": ["stop"]}, finish=True)

    nodes = {"stop": stop, "slow": logs("slow", 100), "ask": asks("?")}
    app = graph("> stop > never, > slow, > ask, > done", **nodes).compile(
        maybe_saver, scheduler=scheduler
    )
    assert await app.ainvoke({}, THREAD) == {"log": ["done", "stop"]}
    assert round(trio.current_time()) == 2
    assert maybe_saver is None or (await app.aget_state(THREAD)).next == ()


async def test_the_recursion_limit_counts_depth_and_not_width(maybe_saver, autojump_clock):
    config = {"thread_id": 1, "recursion_limit": 2}
    assert len((await mapping([0] * 20).compile(maybe_saver).ainvoke({}, config))["log"]) == 21
    with pytest.raises(GraphRecursionError, match="limit of 2 reached before node 'c'"):
        await graph("> a > b > c").compile(maybe_saver).ainvoke({}, config)


async def test_each_call_gets_the_whole_recursion_limit(saver, autojump_clock):
    app = graph("> a > a").compile(saver).with_config(recursion_limit=3)
    for input, total in [({}, 3), (None, 6), ({}, 9)]:
        with pytest.raises(GraphRecursionError):
            await app.ainvoke(input, THREAD)
        assert len((await app.aget_state(THREAD)).values["log"]) == total
