"""Writes a random program, and notes what the outside world must do for it to end."""

from collections import defaultdict

import attrs

from tercet import Channel
from tests.simulation import programs as p
from tests.simulation.graphs import Drawing, InGraph


@attrs.frozen
class Place:
    """Where a step will run, which decides what it may be."""

    depth: int = 0
    in_task: bool = False
    #: Under a timeout or race in a task's body, which may go another way when that runs again.
    fickle: bool = False
    #: Whether it may be cancelled while its run goes on.
    doomed: bool = False
    #: Whether the outside world knows the run's id.
    known: bool = True
    #: Whether it may deal with anyone outside its run.
    sociable: bool = True

    def inside(self, **changes):
        return attrs.evolve(self, depth=self.depth + 1, **changes)


class Writer:
    def __init__(self, world):
        self.world = world
        self.rng = world.rng
        self.label = world.label
        #: The `Receive` steps that wait for the outside world, and the one `Serve`.
        self.receives = []
        self.serve = None
        # A few kinds of step are favoured in each program, so that rare pairs of them do meet.
        self._weights = defaultdict(lambda: self.rng.choice([0.2, 1, 1, 6]))

    def program(self, endless):
        sequel, steps = None, self.steps(Place(), 2)
        ending = [p.Forever(self.label())] if endless else []
        if self.rng.random() < 0.25:
            send, receive = self._pair(Place(), capacity=None)
            steps.append(send)
            sequel = p.Program(self.label(), [*self.steps(Place(), 1), receive, *ending])
        else:
            steps += ending
        compensation = p.Work(self.label(), self._seconds())
        return p.Program(self.label(), steps, sequel, self.rng.random() < 0.5, compensation)

    def lonely_program(self):
        return p.Program(self.label(), self.steps(Place(sociable=False), 3))

    def failing_program(self):
        place = Place(sociable=False, depth=1)
        fatal = [*self.steps(place, 1), p.Work(self.label(), self._seconds(), fatal=True)]
        if self.rng.random() < 0.4:
            fatal = [p.InTask(self.label(), [p.InWorkflow(self.label(), fatal)], 0)]
        both = p.Together(self.label(), [fatal, self.steps(place, 2)])
        return p.Program(self.label(), [both, self._work(place)])

    def steps(self, place, most):
        return [self._step(place) for _ in range(self.rng.randint(1, most))]

    def _step(self, place):
        makers = [self._work] * 3 + [self._sleep, self._pipe]
        if not place.in_task:
            makers += [self._emit, self._huddle, self._choice]
        if place.depth < 3:
            makers += [self._together, self._race, self._timeout, self._in_task, self._in_task]
            if place.in_task and not place.fickle:
                makers += [self._in_workflow] * 2
        if place.sociable and place.depth < 2 and not place.fickle:
            makers += [self._in_graph]
        if place.sociable:
            makers += [self._ask]
            if place.depth < 3:
                makers += [self._spawn]
            if place.known:
                makers += [self._receive] * 2
                if not (place.doomed or place.in_task or self.serve or place.depth > 1):
                    makers += [self._serve]
        [make] = self.rng.choices(makers, [self._weights[each] for each in makers])
        return make(place)

    def _seconds(self):
        return self.rng.choice([0, 0, 0.02, 0.3, 1.2]) * self.rng.random()

    def _work(self, place):
        once = self.rng.random() < 0.25
        failures = 0 if once else self.rng.choice([0, 0, 0, 1, 3])
        limited = self.rng.choice([None] * 6 + ["run", "fleet"])
        return p.Work(self.label(), self._seconds(), failures, once, limited, optional=place.fickle)

    def _sleep(self, place):
        return p.Sleep(self.label(), self.rng.choice([0.1, 1, 3]) * self.rng.random())

    def _emit(self, place):
        return p.Emit(self.label())

    def _huddle(self, place):
        return p.Huddle(self.label(), self.rng.randint(2, 4))

    def _choice(self, place):
        rivals = [p.Work(self.label(), 0.05 + 0.004 * self.rng.random()) for _ in range(2)]
        return p.Choice(self.label(), rivals, [self._work(place) for _ in range(2)])

    def _ask(self, place):
        return p.Ask(self.label())

    def _together(self, place):
        return p.Together(self.label(), [self.steps(place.inside(), 2) for _ in range(2)])

    def _race(self, place):
        place = place.inside(doomed=True, fickle=place.fickle or place.in_task)
        return p.Race(self.label(), [self.steps(place, 2) for _ in range(2)])

    def _timeout(self, place):
        place = place.inside(doomed=True, fickle=place.fickle or place.in_task)
        return p.Timeout(self.label(), self._seconds() + 0.01, self.steps(place, 2))

    def _in_task(self, place):
        if self.rng.random() < 0.25:
            steps = self.steps(place.inside(in_task=True, fickle=True, doomed=True), 2)
            return p.InTask(self.label(), steps, 1, self._seconds())
        steps = self.steps(place.inside(in_task=True), 3)
        return p.InTask(self.label(), steps, self.rng.choice([0, 0, 1]))

    def _in_workflow(self, place):
        return p.InWorkflow(self.label(), self.steps(place.inside(in_task=False), 2))

    def _in_graph(self, place):
        inside = attrs.evolve(place, depth=place.depth + 2, in_task=True)
        drawing = Drawing(self.world, lambda: self.steps(inside, 2))
        return InGraph(self.label(), drawing, drawing.compile())

    def _pair(self, place, least=1, to_parent=False, **options):
        """A `Send` and a `Receive` on a new channel."""
        capacity = options.get("capacity", self.rng.choice([None, None, 0, 1, 2]))
        channel, count = Channel(self.label(), int, capacity), self.rng.randint(least, 3)
        style = self.rng.choice(["plain", "batch", "any", "impatient", "to the end", "at once"])
        send = p.Send(self.label(), channel, count, to_parent, closes=style == "to the end")
        return send, p.Receive(self.label(), channel, count, style)

    def _pipe(self, place):
        return p.Together(self.label(), [[step] for step in self._pair(place)])

    def _receive(self, place):
        self.receives.append(self._pair(place)[1])
        return self.receives[-1]

    def _serve(self, place):
        self.serve = p.Serve(self.label(), Channel(self.label(), int))
        return self.serve

    def _spawn(self, place):
        fate = self.rng.choice(["await", "await", "cancel", "leave", "detach"])
        steps = self.steps(Place(depth=place.depth + 2, known=False), 2)
        down, hears = self._pair(place, least=0)
        says, up = self._pair(place, least=0, to_parent=True)
        if fate == "detach":
            down = attrs.evolve(down, count=0, closes=False)
            up = attrs.evolve(up, count=0, style="plain")
        else:
            steps = [p.Together(self.label(), [steps, [hears], [says]])]
        if fate in ("cancel", "leave"):
            steps.append(p.Forever(self.label()))
        return p.Spawn(self.label(), p.Program(self.label(), steps), fate, down, up)
