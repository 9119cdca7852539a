"""Every store answers a seeded random series of calls as the memory store does.

The memory store's own claims and searches are checked against the contract's definitions.
"""

import itertools
import os
import random
from collections import Counter

import pytest

from tercet._errors import RunNotFound
from tercet.stores import MemoryStore, _paging
from tercet.stores._network import sizes
from tercet.stores._protocol import (
    ENDED,
    LIVE,
    Append,
    Consume,
    Create,
    ExpectHead,
    ExpectMail,
    Fence,
    Lane,
    Lease,
    Move,
    Post,
    Publish,
    Put,
    Retire,
    SetAttributes,
    Status,
    Take,
    Trim,
    Update,
)
from tests.stores.shorthand import HOUR, LANE, OTHER_LANE, get, ids, let_lease_run_out, matches, row

SEEDS = range(int(os.environ.get("TERCET_STORE_SEEDS", "4")))
IDS = [f"r{n}" for n in range(10)]
KEYS = ["k", "r1"]
GROUPS = ["r0", "k"]
WORKERS = ["u", "v", "w"]
LANES = [LANE, OTHER_LANE, Lane("default", "flow", "other"), LANE._replace(version="v2")]
STATUSES = list(Status)


class Calls(random.Random):
    """Draws calls that keep the caller's side of the contract."""

    def start(self, model):
        self.model = model
        self.numbers = itertools.count(0, 4)

    def maybe(self, options):
        return self.choice(options) if self.random() < 0.5 else None

    def time(self):
        return self.randrange(20) / 2

    def attributes(self):
        return {name: self.choice([1, 1.0, True, "1"]) for name in "ab" if self.random() < 0.6}

    def operations(self):
        id = self.choice(IDS)
        known = get(self.model, id) or row(id)
        number = next(self.numbers)
        match self.randrange(21):
            case 0 | 1 | 2:
                return self.create(id)
            case 3 | 4 | 5 | 6:
                status = self.choice(STATUSES)
                release = status in ENDED or self.random() < 0.7
                wake_at = self.time() if release and self.random() < 0.8 else None
                seen, crashes = self.randint(0, known.mail), self.randrange(2)
                return [Update(id, status, self.time(), "d", seen, crashes, release, wake_at)]
            case 7 | 8:
                mode = self.choice(["strict", "lenient", "keep"])
                dedupe, most = self.maybe("abc"), self.maybe([1, 3])
                return [Post(id, f"m{number}", self.time(), dedupe, mode, most)]
            case 9 | 10:
                fence = Fence(id, known.owner, known.epoch + (self.random() < 0.2))
                return [fence, Append(id, number, [f"e{number}"] * self.randint(1, 3))]
            case 11 if known.status not in ENDED and self.random() < 0.5:
                return [
                    Fence(id, known.owner, known.epoch),
                    Lease("taker", HOUR),
                    Take(id, "taker"),
                ]
            case 11:
                return [Trim(id, number - self.randrange(400))]
            case 12:
                return [Publish(id, 2**60 + number, f"c{number}")]
            case 13:
                return [Consume(id, [self.randint(1, known.mail + 1) for _ in range(2)])]
            case 14:
                return [ExpectMail(id, known.mail)]
            case 15:
                return [ExpectHead(self.choice(KEYS), self.maybe(IDS))]
            case 16:
                run = id if self.random() < 0.5 else None
                put = Put(self.choice("xyz"), self.maybe(["t"]), self.maybe([0, 1, 2]), run)
                return [ExpectMail(id, known.mail), put]
            case 17:
                return [Lease(self.choice(WORKERS), HOUR)]
            case 18:
                return [SetAttributes(id, self.attributes())]
            case 19 if get(self.model, id):
                lane = self.choice([each for each in LANES if each.workflow == known.lane.workflow])
                return [Fence(id, known.owner, known.epoch), Move(id, lane)]
            case _:
                return [Retire(self.choice(WORKERS))]

    def create(self, id):
        status = self.choice([*STATUSES, Status.PENDING, Status.RUNNING])
        owner = self.maybe(WORKERS) if status in LIVE else None
        new = row(
            id,
            lane=self.choice(LANES),
            group=self.maybe(GROUPS) or id,
            key=self.maybe(KEYS),
            parent=self.maybe(IDS[:2]),
            status=status,
            owner=owner,
            created=self.time(),
            priority=self.choice([0, 0, -1, 2, 10]),
            attributes=self.attributes(),
            wake_at=self.time() if self.random() < 0.8 else None,
        )
        return [Lease(owner, HOUR), Create(new)] if owner else [Create(new)]

    def batches(self):
        return [
            [op for _ in range(self.choice([1, 1, 2, 3])) for op in self.operations()]
            for _ in range(self.choice([1, 1, 2, 5]))
        ]

    def filters(self):
        every = {
            "statuses": self.choice([LIVE, self.sample(STATUSES, self.randrange(7))]),
            "workflow": "flow",
            "key": self.choice(KEYS),
            "parent": "r0",
            "attributes": self.attributes(),
            "prefix": self.choice(["", "r", "r1", "s"]),
            "since": self.time(),
            "until": self.time(),
        }
        return dict(self.sample(list(every.items()), self.choice([0, 1, 1, 2, 2, 3, 5])))


def ready_by_definition(store, lanes, group):
    oldest_first = [r for r in reversed(store.runs()) if r.status in LIVE]
    ready = [
        r
        for at, r in enumerate(oldest_first)
        if r.owner is None and r.status != Status.HELD and r.wake_at is not None
        if r.key is None or all(older.key != r.key for older in oldest_first[:at])
        if r.lane in lanes and group in (None, r.group)
    ]
    return sorted(ready, key=lambda r: (-r.priority, r.wake_at))


def compare_claims(draw, store, model):
    lease, now, limit = Lease(draw.choice(WORKERS), HOUR), draw.time(), draw.choice([0, 1, 2, 9])
    lanes, group = draw.sample(LANES, draw.randint(1, 3)), draw.maybe([None, *GROUPS])
    ready = None
    if draw.random() < 0.2:
        dead = draw.choice([worker for worker in WORKERS if worker != lease.worker])
        let_lease_run_out(store, dead)
        model.write([[Lease(dead, 0)]])
    else:
        ready = ready_by_definition(model, lanes, group)
    got, expected = (s.claim(lease, now, lanes.__contains__, limit, group) for s in (store, model))
    assert (list(got.rows), got.next_wake) == (expected.rows, expected.next_wake)
    if ready is not None:
        due = [r for r in ready if r.wake_at <= now][:limit]
        assert ids(got.rows) == ids(due)
        assert got.next_wake == min((r.wake_at for r in ready if r not in due), default=None)


def compare_searches(draw, store, model):
    rows, filters, now = model.runs(), draw.filters(), draw.time()
    expected = [r for r in rows if matches(r, **filters)]
    pending = [r for r in ready_by_definition(model, LANES, None) if r.status == Status.PENDING]
    due = [r for r in reversed(rows) if r in pending and r.wake_at <= now]
    for each in (store, model):
        assert each.runs(**filters) == expected, filters
        assert each.count(**filters) == len(expected), filters
        assert each.counts() == Counter((r.lane, r.status) for r in rows)
        assert each.oldest_pending(now) == min(due, key=lambda r: r.wake_at, default=None)
    options = filters | {"after": draw.maybe(IDS), "limit": draw.maybe([0, 1, 3])}
    assert listed(store, options) == listed(model, options), options


def listed(store, options):
    try:
        return store.runs(**options)
    except RunNotFound:
        return "not found"


def contents(store, id, **parts):
    page = store.read(id, **parts)
    return page and (page.row, list(page.entries), list(page.emits), list(page.messages))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_random_calls_get_the_models_answers(reopen, seed, monkeypatch):
    if seed % 2:
        # Nearly every batch is then sent in parts, and nearly every read takes several pages.
        monkeypatch.setattr(sizes, "REQUEST_SIZE", 3000)
        monkeypatch.setattr(_paging, "PAGE_BYTES", 12)
    stores = [reopen(), reopen()]
    model = MemoryStore()
    draw = Calls(seed)
    draw.start(model)
    for _ in range(250):
        store = draw.choice(stores)
        kind = draw.random()
        if kind < 0.65:
            batches = draw.batches()
            assert store.write(batches) == model.write(batches), batches
        elif kind < 0.88:
            compare_claims(draw, store, model)
        else:
            before, group = draw.time() + 3, draw.maybe([None, *GROUPS])
            assert store.purge(before, group) == model.purge(before, group)

        store = draw.choice(stores)
        assert store.runs() == model.runs()
        assert store.documents("") == model.documents("")
        compare_searches(draw, store, model)
        id = draw.choice(IDS)
        parts = {"entries": draw.choice([0, -1]), "emits": 0, "messages": draw.randrange(3)}
        assert contents(store, id, **parts) == contents(model, id, **parts)
