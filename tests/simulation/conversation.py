"""Several callers on one thread at once, who queue, answer, give up and have contexts of their own.

Each message is a label, which its turn adds to the state's log. Each node finds the message that it
is working on at the end of that log, and tells the `Conversation`, which judges every start.
"""

import contextlib
import operator
from typing import Annotated, TypedDict

import attrs
import trio

import tercet
from tercet._dsl.context import CURRENT
from tercet._engine.state.messages import RunDetail
from tercet.graph import START, Command, StateGraph, interrupt
from tercet.graph._threads.savers import Saver
from tercet.stores._protocol import LIVE
from tests.simulation.loop import PROCESS

#: What a call may raise because of another caller, or because its turn was in too many crashes.
_REFUSALS = tercet.RunBusy, tercet.RunCancelled, tercet.RunHeld


class State(TypedDict):
    log: Annotated[list, operator.add]


@attrs.define
class Message:
    context: str | None
    #: Whether its sender was told that it is stored, and whether a caller saw its turn complete.
    is_stored: bool = False
    has_succeeded: bool = False


@attrs.define
class Start:
    process: object
    run: str
    #: How many calls to continue the thread had ended by then.
    continued: int
    is_running: bool = True


def _has_unused_answer(row):
    need = RunDetail.of(row).needs_caller
    return need == "answer" or (need and row.owner is None and row.seen != row.mail)


class Conversation:
    def __init__(self, world):
        self._world, self._rng = world, world.rng
        self._name = world.label()
        self._config = {"thread_id": self._name}
        self._contexts = self._rng.choice(["none", "private", "private", "stored"])
        #: Whether callers may cancel the turns of others, and so drop their messages.
        self._is_rough = self._rng.random() < 0.3
        self._messages, self._starts, self._apps = {}, {}, {}
        #: The calls to continue the thread that have begun, and those that have ended.
        self._continuing = self._continued = 0
        #: The message that each of those calls was about, if it named one, and the call's context.
        self._lent = set()
        #: A `start` whose caller has left goes on, and may store its input until this time.
        self._quiet_at = 0
        self._graph = StateGraph(State).add_edge(START, "first")
        self._graph.add_sequence([(name, self._node(name)) for name in ("first", "second", "last")])
        world.workflows[self._name] = self._compile().workflow

    def _compile(self, saver=None):
        recover = "stored" if saver and self._contexts == "stored" else None
        return self._graph.compile(saver, name=self._name, recover_context=recover)

    def _app(self):
        """The calls in a process share a saver. In some processes they use the engine too."""
        process = PROCESS.get()
        if process not in self._apps:
            app = self._apps[process] = self._compile(Saver(process))
            if process.worker and self._rng.random() < 0.6:
                process.share_engine(app.workflow)
        return self._apps[process]

    def _live(self):
        return self._world.store.runs(key=f"thread:{self._name}", statuses=LIVE)

    def _context(self):
        return None if self._contexts == "none" else self._world.label()

    # The nodes.

    def _node(self, name):
        seconds = self._rng.choice([0, 0.02, 0.4])
        asks = name == "second" and self._rng.random() < 0.4

        async def node(state, runtime):
            label = [each for each in state["log"] if " " not in each][-1]
            if asks and (answer := interrupt(label)) != f"answer to {label}":
                self._world.broken("questions", f"{name} of {label} got {answer!r}")
            with self._running(label, name, runtime.context):
                runtime.stream_writer(name)
                await trio.sleep(seconds)
            return {"log": [f"{name} {label}"]}

        return node

    @contextlib.contextmanager
    def _running(self, label, name, context):
        world, what, run = self._world, f"{name} of {label}", tercet.info().run_id
        # A turn with no caller has none of a caller's context variables, such as `PROCESS`.
        process = CURRENT.get().task_call.access.store
        start = Start(process, run, self._continued)
        world.trace(process.name, "NODE", what, context)
        is_lent = {(None, context), (label, context)} & self._lent
        if context != self._messages[label].context and not is_lent:
            world.broken("contexts", f"{what} ran with {context!r}, which no caller gave it")
        if (earlier := self._starts.get(what)) and not self._was_cut_short(earlier):
            if earlier.is_running:
                world.broken("nodes start once", f"{what} overlaps itself")
            elif self._continuing == earlier.continued:
                world.broken("nodes start once", f"{what} started twice, and nobody asked for that")
        if not process.dead:
            self._starts[what] = start
        try:
            yield
        finally:
            start.is_running = False

    def _was_cut_short(self, start):
        return start.process.ending.is_set() or start.run in self._world.orphaned

    # The callers.

    async def tell(self):
        world = self._world
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._answer_questions)
            await tercet.gather(*(self._customer() for _ in range(self._rng.randint(2, 4))))
            while self._live() or trio.current_time() < self._quiet_at:
                await world.ask_any(self._continue)
                await trio.sleep(0.5)
            nursery.cancel_scope.cancel()
        state = await world.ask_any(lambda _: self._app().aget_state(self._config))
        self._check(state.values.get("log", []))

    async def _customer(self):
        rng = self._rng
        for _ in range(rng.randint(1, 2)):
            await self._world.pause()
            calls = [self._invoke, self._stream, self._start] * 3 + [self._continue]
            call = rng.choice(calls + [self._cancel] * self._is_rough)
            patience = rng.choice([0.03, 0.3, 1.5]) * rng.random() if rng.random() < 0.4 else None
            await self._world.ask_any(lambda _: self._try(call, patience))  # noqa: B023

    async def _try(self, call, patience):
        with trio.CancelScope() as scope, contextlib.suppress(*_REFUSALS):
            if patience is not None:
                scope.relative_deadline = patience
            await call()
        self._world.tally["caller left"] += scope.cancelled_caught

    def _new_message(self):
        label, context = self._world.label(), self._context()
        message = self._messages[label] = Message(context)
        rough = ["interrupt", "rollback"] * self._is_rough
        on_busy = self._rng.choice(["enqueue", "enqueue", "enqueue", "reject", *rough])
        self._world.trace(PROCESS.get().name, "SAYS", label, context, on_busy)
        return message, ({"log": [label]}, self._config), {"context": context, "on_busy": on_busy}

    def _told(self, message, result=None):
        if not PROCESS.get().dead:
            message.is_stored = True
            message.has_succeeded = result is not None and "__interrupt__" not in result

    async def _invoke(self):
        message, arguments, options = self._new_message()
        self._told(message, await self._app().ainvoke(*arguments, **options))

    async def _stream(self):
        message, arguments, options = self._new_message()
        wanted, modes = self._rng.randint(1, 9), ["custom", "updates"]
        async with self._app().astream(*arguments, stream_mode=modes, **options) as chunks:
            async for _ in chunks:
                self._told(message)
                await trio.sleep(self._rng.choice([0, 0, 0, 0.05, 1]))
                if not (wanted := wanted - 1):
                    break

    async def _start(self):
        message, arguments, options = self._new_message()
        try:
            turn = await self._app().astart(*arguments, **options)
        except trio.Cancelled:
            self._quiet_at = trio.current_time() + 20
            raise
        self._told(message)

        async def follow(client):
            joined = await self._app().aget_turn(self._config, turn.id)
            try:
                self._told(message, await joined.result())
            except tercet.UsageError as error:
                if "To continue it, call" not in str(error):
                    raise

        await self._world.ask_any(follow)

    @contextlib.contextmanager
    def _asking_to_continue(self, label=None):
        """Gives the call's context. With no `label`, it may continue any message's turn."""
        is_stored = self._contexts == "stored" and (label is None or self._rng.random() < 0.5)
        context = None if is_stored else self._context()
        self._world.trace(PROCESS.get().name, "CONTINUES", label, context)
        if not is_stored:
            self._lent.add((label, context))
        self._continuing += 1
        try:
            yield context
        finally:
            self._continued += 1

    async def _continue(self, client=None):
        if self._live():
            with self._asking_to_continue() as context, contextlib.suppress(*_REFUSALS):
                await self._app().ainvoke(None, self._config, context=context)

    async def _cancel(self):
        await self._app().acancel(self._config)

    async def _answer_questions(self):
        async def answer(client):
            app = self._app()
            # Queued input waits behind an answer whose caller died before it was acted on.
            if any(map(_has_unused_answer, self._live())):
                await self._continue()
            for question in (await app.aget_state(self._config)).interrupts:
                resume = f"answer to {question.value}"
                with self._asking_to_continue(question.value) as context:
                    if self._rng.random() < 0.5:
                        command = Command(resume={question.id: resume})
                        await app.ainvoke(command, self._config, context=context)
                    else:
                        turn = await app.aget_turn(self._config, context=context)
                        await turn.answer(resume, question.id)

        while True:
            await trio.sleep(1.5 * self._rng.random())
            stale = tercet.UnknownName, tercet.UsageError, tercet.RunFinished
            with contextlib.suppress(*_REFUSALS, *stale):
                await self._world.ask_any(answer)

    def _check(self, log):
        if len(set(log)) < len(log):
            self._world.broken("graphs", f"something is twice in {log}")
        for label, message in self._messages.items():
            if message.has_succeeded and f"last {label}" not in log:
                self._world.broken("input is kept", f"{label} succeeded, and is not in {log}")
            if message.is_stored and not self._is_rough and label not in log:
                self._world.broken("input is kept", f"{label} was stored, and is not in {log}")
