"""Judges a chaos test by its ledger, and by the application's own database.

No effect may repeat unless a crash cut it short, and nothing that was acknowledged may be lost. An
outage, a full disk and a deploy excuse nothing. Each check yields the promises that are broken.
"""

import collections
import contextlib
import itertools
import math
import sqlite3

from tests.fleet.chaos.constants import BOOKS, CHARGES_AT_ONCE
from tests.fleet.chaos.fleet import LEASE


class Audit:
    def __init__(self, ledger, folder):
        self._ledger = ledger
        # In this order, so that a ledger that is still growing has all that led to what is read.
        self._results = {each.order: each for each in ledger("order completed")}
        #: By subject and name: the executions of a task or node, from first owner to last.
        self._executions = collections.defaultdict(list)
        for each in sorted(ledger("began"), key=lambda it: (it.epoch, it.at)):
            self._executions[each.subject, each.name].append(each)
        #: By process: when each crash or freeze began, and until when it could lose a run to that.
        self._crashes = collections.defaultdict(list)
        for each in ledger("killed"):
            self._crashes[each.pid].append((each.at, math.inf))
        for each in ledger("stalled"):
            self._crashes[each.pid].append((each.since, each.at + LEASE))
        self._threads = {each.message: each.thread for each in ledger("said")}
        self._ends = {each.receipt: each for each in ledger("ended")}
        self._lines = [each.line for each in ledger("chat stored")]
        self._books = folder / BOOKS
        self.tally = collections.Counter(
            orders=len(ledger("order stored")),
            messages=len(self._threads),
            effects=len(self._executions),
            left=len(ledger("caller left")),
        )

    def faults_so_far(self):
        """Those that show before the test has finished."""
        surprises = [("no surprises", each.text) for each in self._ledger("surprise")]
        return [*surprises, *self._repeats(), *self._results_of_orders(), *self._limit()]

    def faults(self):
        return [*self.faults_so_far(), *self._orders(), *self._chats(), *self._transactions()]

    def _crashed(self, execution, before):
        crashes = self._crashes[execution.pid]
        return any(start < before and execution.at < end for start, end in crashes)

    def _was_continued(self, end, again):
        """Whether a call to continue the thread was under way between two executions of a node."""
        returns = {each.call: each.at for each in self._ledger("continued")}
        calls = self._ledger("continuing", thread=self._threads.get(again.subject))
        return any(it.at < again.at and end.at < returns.get(it.call, math.inf) for it in calls)

    def _excuse(self, execution, again):
        # A frozen worker may start a task after its successor has.
        if self._crashed(execution, before=max(again.at, execution.at)):
            return "crashed"
        end = self._ends.get(execution.receipt)
        if end is None or end.at > again.at:
            return None
        if end.how == "stopped":
            return "stopped"
        return "continued" if end.how == "cancelled" and self._was_continued(end, again) else None

    def _repeats(self):
        for (subject, name), executions in self._executions.items():
            for execution, again in itertools.pairwise(executions):
                if name == "email":
                    yield "at most once", f"{name} of {subject} began twice"
                elif excuse := self._excuse(execution, again):
                    self.tally[excuse] += 1
                else:
                    yield "no repeats", f"{execution} was not cut short, and then came {again}"

    def _check_receipt(self, subject, name, receipt):
        if receipt != self._executions[subject, name][-1].receipt:
            yield "no repeats", f"{name} of {subject} ran again after {receipt} was committed"

    def _orders(self):
        stored = {each.order: each.attributes for each in self._ledger("order stored")}
        for each in self._ledger("order started"):
            if each.order not in stored:
                yield "nothing lost", f"{each.order} was started, and is not in the store"
            elif each.is_abandoned == (each.order in self._results):
                yield "deadlines", f"{each} ended in the wrong way"
        for each in self._ledger("order completed"):
            last = self._results[each.order]
            if (each.receipts, each.items) != (last.receipts, last.items):
                yield "nothing lost", f"{each} became {last}"
        for order, result in self._results.items():
            for name in result.receipts.keys() & {"price", "wrap", "quote", "weigh"}:
                if stored.get(order, {}).get(name) != result.receipts[name]:
                    yield "nothing lost", f"{name} of {order} set an attribute, which is not stored"
        for order in stored.keys() - self._results.keys():
            if (order, "price") in self._executions and (order, "refund") not in self._executions:
                began = self._executions[order, "price"][-1]
                if not self._crashed(began, before=math.inf):
                    yield "deadlines", f"{order} had begun, and was not cleaned up"

    def _results_of_orders(self):
        sent = collections.defaultdict(list)
        for each in self._ledger("item sent"):
            sent[each.order].append(each.item)
        for order, result in self._results.items():
            yield from self._check_result(order, result, sent[order])

    def _check_result(self, order, result, sent):
        numbers = [item["number"] for item in result.items]
        if numbers != sorted(set(numbers)):
            yield "no repeats", f"{order} received {result.items}"
        received = {(item["number"], item.get("is_gift", False)) for item in result.items}
        if not {(item["number"], item.get("is_gift", False)) for item in sent} <= received:
            yield "nothing lost", f"{order} was sent {sent}, and received {result.items}"
        for name, receipt in result.receipts.items():
            if name != "deliver":
                yield from self._check_receipt(order, name, receipt)

    def _chats(self):
        if len(set(lines := self._lines)) < len(lines):
            yield "no repeats", f"a thread has {collections.Counter(lines).most_common(1)}"
        finished = {}
        for name, message, receipt in (line.split() for line in lines if " " in line):
            finished[message, name] = receipt
            yield from self._check_receipt(message, name, receipt)
        for each in self._ledger("heard"):
            if each.message not in lines:
                yield "nothing lost", f"{each} is not in its thread"
            elif each.is_answered and (each.message, "reply") not in finished:
                yield "nothing lost", f"the reply to {each} is not in its thread"
        for (message, name), (*_, last) in self._executions.items():
            is_kept = (message, name) in finished or self._crashed(last, before=math.inf)
            if name in ("think", "reply") and not is_kept:
                yield "nothing lost", f"{last} is a `def` node, and its result is not in its thread"

    def _transactions(self):
        charged = [(order, it.receipts["charge"]) for order, it in self._results.items()]
        with contextlib.closing(sqlite3.connect(self._books)) as db:
            booked = db.execute("SELECT run, receipt FROM books").fetchall()
        if sorted(booked) != sorted(charged):
            yield "transactions", f"the books and the orders differ in {set(charged) ^ set(booked)}"

    def _limit(self):
        changes = []
        for each in self._ledger("began", name="charge"):
            end = self._ends.get(each.receipt)
            if end is not None and not self._crashed(each, before=end.at):
                changes += [(each.at, 1), (end.at, -1)]
        most = max(itertools.accumulate(change for _, change in sorted(changes)), default=0)
        if most > CHARGES_AT_ONCE:
            yield "limits", f"{most} charges were under way at once"
