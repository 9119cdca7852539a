"""Dumping and loading a function's arguments and result, according to its type hints."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple, cast

from tercet._dsl.context import CURRENT
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._reflection import annotations_of, evaluate, signature_of


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def name_of(function: Callable[..., Any]) -> str:
    """A name without the module, which depends on whether the file is run or imported."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


async def _any_coroutine_function() -> None: ...


class FunctionLike:
    """A wrapper that `inspect` and `typing` take for the function that it wraps.

    Libraries that take a function as a tool ask them whether to await it, and what it accepts.
    `inspect` treats any callable with a function's attributes as a function.
    """

    def _wrap(self, function: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = name_of(function)
        functools.update_wrapper(cast(Any, self), function, updated=())
        self.__defaults__ = self.__kwdefaults__ = None
        # From Python 3.14, `update_wrapper` does not copy these.
        self.__annotations__ = annotations_of(function) if inspect.isroutine(function) else {}

    @property
    def __code__(self) -> CodeType:
        function = vars(self)["__wrapped__"]
        code: CodeType
        if is_async(function) and not inspect.isfunction(function):
            code = _any_coroutine_function.__code__
        else:
            code = function.__code__
        return code

    @property
    def __globals__(self) -> dict[str, Any]:
        return getattr(inspect.unwrap(vars(self)["__wrapped__"]), "__globals__", {})


def current_secrecy() -> codec.Secrecy:
    context = CURRENT.get()
    return codec.UNENCRYPTED if context is None else context.shared.secrecy


def dump(value: object, hint: Any, what: str, secrecy: codec.Secrecy | None = None) -> Json:
    """`codec.dump`, with an error that says whose value it is.

    Without `secrecy`, the data is taken to be for the store of the run that this code is in.
    """
    try:
        return codec.dump(value, hint, secrecy or current_secrecy())
    except (CodecError, LimitExceeded) as error:
        raise type(error)(f"{what} cannot be stored: {error}") from None


class Parameters(NamedTuple):
    """The names of a workflow's parameters, which is all that a client without its code knows."""

    #: In order, those that take a position. The name is empty if they take no keyword.
    by_position: list[str]
    keyword_only: list[str]
    takes_any_keyword: bool

    @classmethod
    def of(cls, signature: inspect.Signature) -> Parameters:
        every = signature.parameters.values()
        return cls(
            [
                each.name if each.kind is each.POSITIONAL_OR_KEYWORD else ""
                for each in every
                if each.kind <= each.POSITIONAL_OR_KEYWORD
            ],
            [each.name for each in every if each.kind is each.KEYWORD_ONLY],
            any(each.kind is each.VAR_KEYWORD for each in every),
        )

    def unfilled(self, count: int) -> list[str]:
        """Those that a keyword may fill, after this many positional arguments."""
        return [*self.by_position[count:], *self.keyword_only]

    def spellings(self, arguments: Json) -> Iterator[Json]:
        """Each `[args, kwargs]` that makes the same call as these stored arguments."""
        args, kwargs = list(arguments[0]), dict(arguments[1])
        names = self.by_position
        while len(args) < len(names) and names[len(args)] in kwargs:
            args.append(kwargs.pop(names[len(args)]))
        yield [args, kwargs]
        while 0 < len(args) <= len(names) and names[len(args) - 1]:
            args, kwargs = args[:-1], {names[len(args) - 1]: args[-1], **kwargs}
            yield [args, kwargs]


class Signature:
    def __init__(self, function: Callable[..., Any], label: str) -> None:
        self._function = function
        self._label = label

    def renamed(self, label: str) -> Signature:
        twin = Signature(self._function, label)
        twin.returns, twin.hidden_keys = self.returns, self.hidden_keys
        return twin

    def _hint(self, annotation: Any) -> Any:
        if annotation is inspect.Parameter.empty:
            return Any
        namespace = getattr(inspect.unwrap(self._function), "__globals__", {})
        try:
            return evaluate(annotation, namespace)
        except (NameError, AttributeError, TypeError, SyntaxError):
            return Any

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        try:
            return signature_of(self._function)
        except ValueError:
            return signature_of(lambda *args, **kwargs: None)

    @functools.cached_property
    def returns(self) -> Any:
        return self._hint(self._signature.return_annotation)

    @functools.cached_property
    def _parameters(self) -> dict[str, Any]:
        parameters = self._signature.parameters
        return {name: self._hint(each.annotation) for name, each in parameters.items()}

    @functools.cached_property
    def hidden_keys(self) -> frozenset[str]:
        """The keys that its hints hide. The value of a `TypedDict` is a plain dict."""
        return codec.hidden_dict_keys(self.returns, *self._parameters.values())

    @functools.cached_property
    def names(self) -> Parameters:
        return Parameters.of(self._signature)

    @property
    def sees_keyword_order(self) -> bool:
        return self.names.takes_any_keyword

    def name_at(self, position: int) -> str:
        """What the function calls its argument at this position."""
        for index, each in enumerate(self._signature.parameters.values()):
            if each.kind is each.VAR_POSITIONAL:
                return f"{each.name}[{position - index}]"
            if index == position:
                return each.name
        return f"args[{position}]"

    def check(self, args: Sequence[Any], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        try:
            return self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._label}: {error}") from None

    def load_arguments(self, arguments: Json) -> tuple[Sequence[Any], dict[str, Any]]:
        """Load `[args, kwargs]` under the hints, so that plain JSON becomes the hinted types."""
        args, kwargs = arguments
        if not kwargs and len(args) == len(self.names.by_position) == len(self._parameters):
            # Binding would take longer than the loading.
            return list(map(self._load, self._parameters, args)), {}
        bound = self.check(args, kwargs)
        for name, data in bound.arguments.items():
            kind = self._signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(self._load(name, each) for each in data)
            elif kind is inspect.Parameter.VAR_KEYWORD:
                bound.arguments[name] = {key: self._load(name, data[key]) for key in data}
            else:
                bound.arguments[name] = self._load(name, data)
        return bound.args, bound.kwargs

    def _load(self, parameter: str, data: Json) -> Any:
        try:
            return codec.load(data, self._parameters[parameter])
        except CodecError as error:
            raise CodecError(f"argument {parameter!r} of {self._label}: {error}") from None

    def dump_result(self, value: object, secrecy: codec.Secrecy | None = None) -> Json:
        if self.hidden_keys:
            secrecy = (secrecy or current_secrecy()).hiding(self.hidden_keys)
        return dump(value, self.returns, f"the result of {self._label}", secrecy)
