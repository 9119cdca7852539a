"""The methods that make a compiled graph a runnable, without langchain-core as a base class.

Importing langchain-core takes long, and it is optional. So a graph is only registered as a
`Runnable`, and hands the methods that it lacks to a real one.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tercet._dsl.concurrency import gather, shielded
from tercet._engine.extension import on_asyncio
from tercet._errors import InvalidArgument, UsageError
from tercet.graph._execution.config import merge_configs
from tercet.graph._execution.idle import register_wait
from tercet.graph._scheduling.base import DEFAULT_RECURSION_LIMIT
from tercet.graph._types import Config

T = TypeVar("T")

#: What `Runnable` has and a graph does not define itself.
_HANDED_ON = frozenset(
    """
    InputType OutputType abatch_as_completed as_tool assign astream_log atransform
    batch_as_completed bind config_schema config_specs get_prompts input_schema map output_schema
    pick pipe transform with_alisteners with_fallbacks with_listeners with_retry with_types
    """.split()  # noqa: SIM905
)


class RunnableMethods:
    name: str
    config: dict[str, Any]

    if TYPE_CHECKING:
        as_tool: Callable[..., Any]
        assign: Callable[..., Any]
        batch_as_completed: Callable[..., Any]
        abatch_as_completed: Callable[..., Any]
        bind: Callable[..., Any]
        map: Callable[..., Any]
        pick: Callable[..., Any]
        pipe: Callable[..., Any]
        with_fallbacks: Callable[..., Any]
        with_listeners: Callable[..., Any]
        with_retry: Callable[..., Any]
        with_types: Callable[..., Any]

        async def ainvoke(self, input: Any, config: Config | None = None, **more: Any) -> Any: ...

        def _block(self, function: Callable[[], Awaitable[T]]) -> T: ...

    else:

        def __getattr__(self, name):
            if name not in _HANDED_ON:
                raise AttributeError(f"A compiled graph has no attribute {name!r}")
            return getattr(self._as_runnable(name), name)

        @property
        def __class__(self):
            # `isinstance` reads this first, whenever langchain-core came to be imported.
            base = sys.modules.get("langchain_core.runnables.base")
            if runnable := getattr(base, "Runnable", None):
                runnable.register(RunnableMethods)
            return type(self)

    def _as_runnable(self, what: str) -> Any:
        try:
            from tercet.graph._runnable.adapter import GraphRunnable
        except ModuleNotFoundError as error:
            raise UsageError(f"A graph's `{what}` needs langchain-core. Install that.") from error
        return GraphRunnable(self)

    def __or__(self, other: Any) -> Any:
        return self._as_runnable("|").__or__(other)

    def __ror__(self, other: Any) -> Any:
        return self._as_runnable("|").__ror__(other)

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        """Return `name` or else the graph's own, followed by `suffix`, as a runnable does."""
        return (name or self.name) + (suffix or "")

    async def abatch(
        self,
        inputs: Sequence[Any],
        config: Config | Sequence[Config] | None = None,
        *,
        return_exceptions: bool = False,
        **options: Any,
    ) -> list[Any]:
        """The async form of `batch`."""
        is_shared = config is None or isinstance(config, Mapping)
        configs: Sequence[Any] = [config] * len(inputs) if is_shared else config  # type: ignore[assignment]
        if len(configs) != len(inputs):
            raise InvalidArgument(f"There are {len(inputs)} inputs, and {len(configs)} configs.")

        async def call(input: Any, own: Config | None) -> Any:
            try:
                return await self.ainvoke(input, own, **options)
            except Exception as error:
                if not return_exceptions:
                    raise
                return error

        # Handlers tell calls apart by this id, so only one call can have it.
        if is_shared and config:
            configs = [*configs[:1], *({**each, "run_id": None} for each in configs[1:])]
        limit = merge_configs(self.config, *configs[:1]).get("max_concurrency")
        return await gather(*map(call, inputs, configs), limit=limit)

    def batch(
        self, inputs: Sequence[Any], config: Config | Sequence[Config] | None = None, **options: Any
    ) -> list[Any]:
        """Call `invoke` for several inputs at once, and return a list of the outputs in order.

        Args:
            inputs: The inputs.
            config: One config for all, or a list with one for each input. `max_concurrency` in
                the first also limits how many calls are under way at once.
            **options: The keyword arguments of `invoke`, and the one below.

        Keyword Args:
            return_exceptions: Put a call's exception in the list. By default, the first to be
                raised cancels the other calls.
        """
        return self._block(functools.partial(self.abatch, inputs, config, **options))

    def astream_events(
        self, input: Any, config: Config | None = None, **options: Any
    ) -> AsyncGenerator[Any, None]:
        """Run the graph, and yield langchain-core's events for it and for all that runs in it.

        This needs langchain-core. Under trio, the graph runs on an asyncio loop in another thread.

        Args:
            input: As for `invoke`.
            config: As for `invoke`.
            **options: The keyword arguments of langchain-core's `Runnable.astream_events`, such as
                `include_names`, and those of `stream`.
        """
        # langchain-core would put in a limit of its own, which is much lower.
        config = merge_configs({"recursion_limit": DEFAULT_RECURSION_LIMIT}, self.config, config)
        runnable = self._as_runnable("astream_events")
        events = _from_asyncio(runnable.astream_events(input, config, **options))
        # A loop closes a dropped generator only later, when the next call may have found it busy.
        weakref.finalize(events, runnable.abandon_streams)
        return events


async def _from_asyncio(events: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    end = object()

    async def following() -> Any:
        # This waits for langchain-core's own task, which reads the graph's stream.
        end_wait = register_wait()
        try:
            return await anext(events, end)
        finally:
            end_wait()

    try:
        while (event := await on_asyncio(following)) is not end:
            yield event
    finally:
        with shielded():
            await on_asyncio(events.aclose)
