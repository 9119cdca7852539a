"""numpy's arrays and scalars. numpy is imported only when such a value is stored or loaded."""

import importlib
import math
from typing import Any

from tercet._limits import limits

from ._faults import Fault, too_big
from ._wire import expect


def _numpy() -> Any:
    return importlib.import_module("numpy")


def _describe(dtype: Any) -> Any:
    """A dtype as the `.npy` format writes it: text such as "<f8", or a list of fields."""
    _check(dtype)
    return _numpy().lib.format.dtype_to_descr(dtype)


def _dtype(description: Any) -> Any:
    dtype = _numpy().lib.format.descr_to_dtype(description)
    _check(dtype)
    return dtype


def _check(dtype: Any) -> None:
    if dtype.hasobject:
        raise Fault(
            "a numpy array of Python objects or of variable-width text cannot be stored; "
            "convert it with .tolist()"
        )
    # A long double means something else on each kind of processor.
    if dtype.char in "gG" or dtype.metadata or dtype.isbuiltin == 2:
        raise Fault(f"the numpy dtype {dtype} cannot be stored; convert it with .astype()")
    for name in dtype.names or ():
        _check(dtype[name].base)


def _bytes(array: Any) -> bytes:
    if array.nbytes > limits.value_bytes:
        raise too_big()
    if array.dtype.names:
        # The padding between fields holds leftovers, which would change the fingerprint.
        clean = _numpy().zeros(array.shape, array.dtype)
        _copy_fields(array, clean)
        array = clean
    return bytes(array.tobytes())


def _copy_fields(source: Any, target: Any) -> None:
    if source.dtype.names is None:
        target[...] = source
    for name in source.dtype.names or ():
        _copy_fields(source[name], target[name])


def split_array(array: Any) -> list[Any]:
    return [_describe(array.dtype), list(array.shape), _bytes(array)]


def join_array(cls: Any, parts: Any) -> Any:
    description, shape, data = expect(parts, list)
    dtype, shape = _dtype(description), [expect(size, int) for size in expect(shape, list)]
    if math.prod(shape) * dtype.itemsize != len(expect(data, bytes)):
        raise ValueError("its shape does not match its length")
    return cls(shape, dtype, bytearray(data))


def parse_array(cls: Any, items: Any) -> Any:
    array = _numpy().array(items)
    _check(array.dtype)
    return array


def split_scalar(scalar: Any) -> list[Any]:
    description = _describe(scalar.dtype)
    match scalar.dtype.kind:
        case "M":
            return [description, str(scalar)]
        case "m":
            return [description, int(scalar.astype("int64"))]
        case "V":
            return [description, _bytes(_numpy().asarray(scalar))]
        case "U":
            # `item` would drop NULs at the end.
            return [description, str.__str__(scalar)]
        case "S":
            return [description, bytes.__bytes__(scalar)]
    return [description, scalar.item()]


def join_scalar(cls: Any, parts: Any) -> Any:
    description, item = expect(parts, list)
    dtype = _dtype(description)
    if dtype.kind == "V":
        return join_array(_numpy().ndarray, [description, [], item])[()]
    if dtype.kind in "SU":
        return dtype.type(expect(item, bytes if dtype.kind == "S" else str))
    if type(item) not in (bool, int, float, complex, str):
        raise TypeError(f"expected a scalar, found {type(item).__name__}")
    return _numpy().array(item, dtype)[()]


def array_items(array: Any) -> Any:
    """The array as nested lists of values that JSON has."""
    if not array.nbytes:
        # An empty array may have any number of empty rows.
        return []
    if array.dtype.kind in "biuU" or (array.dtype.kind == "f" and _numpy().isfinite(array).all()):
        return array.tolist()
    return _json_items(array.astype(str).tolist() if array.dtype.kind == "M" else array.tolist())


def _json_items(item: Any) -> Any:
    if type(item) in (list, tuple):
        return [_json_items(each) for each in item]
    is_json = type(item) in (bool, int, str) or (type(item) is float and math.isfinite(item))
    return item if is_json else str(item)
