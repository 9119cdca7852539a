"""What a `Client` and the `Run` handles that it gives out share."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tercet._dsl.discovery import keys_hidden_by
from tercet._dsl.options import checked_name
from tercet._dsl.signatures import Parameters, dump
from tercet._dsl.starting import StartOptions, split_keywords
from tercet._dsl.workflows import Runnable, Workflow, arguments_for, as_workflow
from tercet._engine.client.local import LocalRuns
from tercet._engine.messaging import declarations
from tercet._engine.state.creation import NewRun, new_run
from tercet._engine.state.messages import check_imported
from tercet._engine.state.tracer import Tracer
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.versions import Versions
from tercet._engine.storage.watcher import Watcher
from tercet.stores._protocol import LIVE, Batch, Lane, Post, Refusal, RunRow


class ClientParts:
    def __init__(
        self,
        access: StoreAccess,
        watcher: Watcher,
        local: LocalRuns,
        tracer: Tracer,
        versions: Versions,
    ) -> None:
        self._access = access
        self._watcher = watcher
        self._local = local
        self._tracer = tracer
        self._versions = versions

    def _workflow_of(self, lane: Lane) -> Workflow[..., Any] | None:
        return self._local.workflow_of(lane)

    async def _parameters_of(self, name: str) -> Parameters | None:
        if (workflow := self._local.served.get(name)) is not None:
            return workflow._signature.names
        return await declarations.published_parameters(self._access, name)

    async def _new_run(
        self,
        workflow: Runnable[Any] | str,
        args: Sequence[object],
        keywords: Mapping[str, Any],
        option_names: Collection[str],
    ) -> NewRun:
        """Check a call that starts a run. `keywords` are options or the workflow's arguments."""
        access = self._access
        if isinstance(workflow, str):
            workflow = self._local.served.get(checked_name(workflow, "a workflow's name"), workflow)
        target: Workflow[..., Any] | str
        if isinstance(workflow, str):
            name = target = workflow
            parameters = await self._parameters_of(name) if keywords else None
        else:
            target = as_workflow(workflow)
            name, parameters = target.name, target._signature.names
        given, kwargs = split_keywords(name, parameters, args, keywords, option_names)
        options = StartOptions.among(given)
        if isinstance(target, str):
            what = f"an argument of workflow {name!r}"
            arguments = dump([list(args), kwargs], Any, what, access.secrecy)
            version = self._versions.given or ""
        else:
            secrecy = access.secrecy.hiding(keys_hidden_by(target))
            arguments = arguments_for(workflow, args, kwargs, secrecy)
            self._local.register(target)
            version = await self._versions.stamp(target)
        labels = self._tracer.caller()
        new = new_run(access, target, arguments, options, labels=labels, version=version)
        if isinstance(target, str) and not self._workflow_of(new.row.lane):
            return await declarations.with_published(access, new)
        return new

    async def _write(self, batch: Batch, run_id: str) -> Refusal | None:
        """Write, and tell this process of the change even if the caller is cancelled meanwhile."""
        touched = {run_id, *(each.run for each in batch if isinstance(each, Post))}

        def announce(refusal: Refusal | Exception | None) -> None:
            for each in sorted(touched):
                self._watcher.posted(each)

        await self._access.wait_for_application()
        return await self._access.write(batch, announce)

    async def _runs_with_key(
        self, key: str, limit: int | None = None
    ) -> tuple[RunRow | None, list[RunRow]]:
        """The newest run with a key, which is its head, and its newest live runs, in that order."""
        access = self._access
        head = await access.read(access.store.runs, key=key, limit=1)
        live = head and await access.read(access.store.runs, key=key, statuses=LIVE, limit=limit)
        for row in live:
            check_imported(row)
        return head[0] if head else None, live
