"""The workflows that a worker knows, by name. A stored run finds its code here."""

from __future__ import annotations

from typing import Any

from tercet._dsl.workflows import Workflow, find_workflow
from tercet.stores._protocol import Lane


class WorkflowRegistry:
    def __init__(self) -> None:
        #: The workflows whose runs the worker takes, along with their children.
        self.served: dict[str, Workflow[..., Any]] = {}
        self._learned: dict[str, Workflow[..., Any]] = {}
        #: The lanes of children whose code was looked for and not found. Any thread may add one.
        self._not_found: set[Lane] = set()

    def serve_as(self, name: str, workflow: Workflow[..., Any]) -> None:
        """Execute the runs that are stored under this name, which need not be the workflow's."""
        self.served[name] = workflow

    def learn(self, workflow: Workflow[..., Any]) -> None:
        """Note a workflow that a served one spawns."""
        self._learned[workflow.name] = workflow

    def check_name(self, workflow: Workflow[..., Any]) -> None:
        """Raise if another workflow here has this one's name, since runs find code by name."""
        for known in (self.served, self._learned):
            if (other := known.get(workflow.name, workflow)) is not workflow:
                workflow._check_namesake(other)

    def workflow_of(self, lane: Lane) -> Workflow[..., Any] | None:
        """The code for a lane's runs, if their workflow or the root of their family is served."""
        if found := self.served.get(lane.workflow):
            return found
        if family := self.served.get(lane.family):
            found = self._learned.get(lane.workflow) or find_workflow(lane.workflow, family)
            if found is None:
                self._not_found.add(lane)
        return found

    @property
    def lacks(self) -> list[str]:
        """The names of the children's workflows that were asked for, and are still unknown."""
        return sorted({it.workflow for it in self._not_found.copy() if not self.workflow_of(it)})
