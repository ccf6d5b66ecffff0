"""Rules for the ops that view, fill, join and index tensors."""

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import Max, Min

from kernary.torch._graph.body import Body, Value, constant
from kernary.torch._graph.sizes import Size, Unsupported, plain, shape_of
from kernary.torch._graph.table import Call, rule


def reshape(body: Body, x: Value, shape: Sequence[Size]) -> Value:
    x = (body.made_by(x, "reshape") or [x])[0]
    is_same = x.fake is not None and x.shape == list(shape)
    return x if is_same else body.call("reshape", x, list(shape))


def expand(body: Body, x: Value, shape: Sequence[Size]) -> Value:
    is_same = x.fake is not None and x.shape == list(shape)
    return x if is_same else body.call("expand", x, list(shape))


def permute(body: Body, x: Value, dims: Sequence[int]) -> Value:
    dims = [dim % len(dims) for dim in dims]
    if earlier := body.made_by(x, "permute"):
        x, dims = earlier[0], [earlier[1][dim] for dim in dims]
    return x if dims == sorted(dims) else body.call("permute", x, dims)


def narrow(body: Body, x: Value, dim: int, start: Size, length: Size) -> Value:
    if start == 0 and length == x.shape[dim]:
        return x
    return body.call("narrow", x, dim % x.rank, plain(start), plain(length))


def arange(body: Body, count: Size, start: Size = 0, step: Size = 1) -> Value:
    steps = body.call("arange", count)
    scaled = steps if step == 1 else body.call("mul", steps, step)
    return scaled if start == 0 else body.call("add", scaled, start)


def _position(index: Size, size: Size) -> Size:
    """Counts a negative index from the end."""
    index = sympy.sympify(index)
    if index.is_nonnegative:
        return plain(index)
    return plain(index + size * (1 if index.is_negative else Min(1, Max(0, -index))))


def _slice_start(start: Size, size: Size) -> Size:
    return plain(Max(0, Min(_position(start, size), size))) if start not in (0, None) else 0


@rule("alias detach lift_fresh lift_fresh_copy clone contiguous resolve_conj resolve_neg positive")
def _same(c: Call) -> Value:
    return c.x


@rule("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def _dropout(c: Call) -> Value:
    if c.train and c.p != 0:
        raise Unsupported("it is random; call eval() on the model")
    return c.x


@rule("to _to_copy type_as")
def _convert(c: Call) -> Value:
    return c.cast(c.x)


@rule("copy")
def _copy(c: Call) -> Value:
    if not isinstance(c.src, Value):
        return _filled(c, c.src)
    return expand(c.body, c.cast(c.src), c.result_shape)


@rule("view.default reshape _unsafe_view view_as reshape_as flatten unflatten squeeze unsqueeze")
def _reshape(c: Call) -> Value:
    return reshape(c.body, c.x, c.result_shape)


@rule("expand expand_as broadcast_to")
def _expand(c: Call) -> Value:
    return expand(c.body, c.x, c.result_shape)


@rule("permute")
def _permute(c: Call) -> Value:
    return permute(c.body, c.x, c.dims)


@rule("transpose.int t")
def _transpose(c: Call) -> Value:
    dims = list(range(c.x.rank))
    first, second = (0, -1) if c.name == "t" else (c.dim0, c.dim1)
    if dims:
        dims[first], dims[second] = dims[second], dims[first]
    return permute(c.body, c.x, dims)


@rule("select.int")
def _select(c: Call) -> Value:
    return c.emit("select", c.x, c.dim, _position(c.index, c.x.shape[c.dim]))


@rule("slice.Tensor narrow.default")
def _slice(c: Call) -> Value:
    start, length = _slice_start(c.start, c.x.shape[c.dim]), c.result_shape[c.dim]
    if c.step in (None, 1):
        return narrow(c.body, c.x, c.dim, start, length)
    if not isinstance(c.step, int):
        raise Unsupported("its step is a dynamic size")
    end = plain(Min(start + length * c.step, c.x.shape[c.dim]))
    return c.emit("slice", c.x, c.dim, start, end, c.step)


@rule("split split_with_sizes chunk unsafe_split unsafe_split_with_sizes unsafe_chunk")
def _split(c: Call) -> list[Value]:
    lengths = [shape_of(part)[c.dim] for part in c.fakes]
    starts = [sum(lengths[:i]) for i in range(len(lengths))]
    return [narrow(c.body, c.x, c.dim, *each) for each in zip(starts, lengths, strict=True)]


@rule("unbind.int")
def _unbind(c: Call) -> list[Value]:
    return [c.emit("select", c.x, c.dim, i) for i in range(len(c.fakes))]


@rule("repeat")
def _repeat(c: Call) -> Value:
    sizes = [1] * (len(c.repeats) - c.x.rank) + c.x.shape
    pairs = [(count, size) for count, size in zip(c.repeats, sizes, strict=True)]
    spread = [each for count, size in pairs for each in ([size] if count == 1 else [1, size])]
    tiled = [each for count, size in pairs for each in ([size] if count == 1 else [count, size])]
    return reshape(c.body, expand(c.body, reshape(c.body, c.x, spread), tiled), c.result_shape)


@rule("unfold")
def _unfold(c: Call) -> Value:
    if c.x.rank == 0:
        raise Unsupported("its input has no dimensions")
    dim = c.dimension % c.x.rank
    starts = arange(c.body, c.result_shape[dim], step=c.step)
    places = c.emit(
        "add", reshape(c.body, starts, [c.result_shape[dim], 1]), arange(c.body, c.size)
    )
    windows = c.emit("index", c.x, [None] * dim + [places])
    return permute(c.body, windows, [*range(dim + 1), *range(dim + 2, c.x.rank + 1), dim + 1])


def _filled(c: Call, number: Any) -> Value:
    one = c.body.scalar(number, c.result_dtype)
    return expand(c.body, one, c.result_shape) if c.result_shape else one


@rule("full full_like new_full scalar_tensor fill")
def _full(c: Call) -> Value:
    number = next(each for each in (c.fill_value, c.s, c.value) if each is not None)
    if isinstance(number, Value):
        return expand(c.body, c.cast(number), c.result_shape)
    return _filled(c, number)


@rule("ones ones_like new_ones")
def _ones(c: Call) -> Value:
    return _filled(c, 1)


@rule("zero zeros zeros_like new_zeros empty empty_like new_empty empty_strided empty_permuted")
def _zeros(c: Call) -> Value:
    return _filled(c, 0)


@rule("arange")
def _arange(c: Call) -> Value:
    start, step = c.start or 0, 1 if c.step is None else c.step
    if isinstance(start, float) or isinstance(step, float):
        steps = c.cast(arange(c.body, c.result_shape[0]), torch.float64)
        return c.cast(c.emit("add", c.emit("mul", steps, step), start))
    steps = arange(c.body, c.result_shape[0], start, step)
    return steps if c.result_dtype == torch.int64 else c.cast(steps)


@rule("cat.default")
def _cat(c: Call) -> Value:
    # PyTorch skips an empty vector, whatever the rank of the others.
    parts = [each for each in c.tensors if each.shape != [0] and each.shape[c.dim] != 0]
    dim = c.dim % len(c.result_shape)
    if len(parts) < 2:
        return c.cast(parts[0]) if parts else _filled(c, 0)
    return c.emit("cat", [_part(c, each, dim) for each in parts], dim)


def _part(c: Call, value: Value, dim: int) -> Value:
    part: Value = c.aligned(value, but=dim)
    return part if value.dtype == c.result_dtype else c.cast(part)


@rule("stack")
def _stack(c: Call) -> Value:
    shape = c.result_shape
    shape[c.dim] = 1
    return c.emit("cat", [reshape(c.body, c.cast(each), shape) for each in c.tensors], c.dim)


@rule("roll")
def _roll(c: Call) -> Value:
    x = c.x
    if not c.dims or not all(isinstance(x.shape[dim], int) and x.shape[dim] for dim in c.dims):
        raise Unsupported
    for shift, dim in zip(c.shifts, c.dims, strict=True):
        size = c.x.shape[dim]
        if kept := -shift % size:
            parts = [(kept, size - kept), (0, kept)]
            x = c.emit("cat", [c.emit("narrow", x, dim, *part) for part in parts], dim)
    return x


@rule("flip")
def _flip(c: Call) -> Value:
    x = c.x
    for dim in c.dims if x.rank else ():
        size = c.x.shape[dim]
        x = c.emit("index_select", x, dim, arange(c.body, size, size - 1, -1))
    return x


@rule("slice_scatter select_scatter")
def _replace_slice(c: Call) -> Value:
    dim = c.dim % c.x.rank
    size, part = c.x.shape[dim], c.cast(c.src)
    if c.name == "select_scatter":
        start, length = _position(c.index, size), 1
        part = reshape(c.body, part, [*c.x.shape[:dim], 1, *c.x.shape[dim + 1 :]])
    else:
        start, length = _slice_start(c.start, size), c.src.shape[dim]
    if c.step not in (None, 1):
        places = arange(c.body, length, start, c.step)
        return c.emit("index_put", c.x, [None] * dim + [places], part)
    rest = plain(size - start - length)
    before = [narrow(c.body, c.x, dim, 0, start)] if start != 0 else []
    after = [narrow(c.body, c.x, dim, start + length, rest)] if rest != 0 else []
    return c.emit("cat", [*before, part, *after], dim) if before or after else part


@rule("tril.default triu.default")
def _triangle(c: Call) -> Value:
    return c.emit(c.name, c.x, c.diagonal)


def _look_up_ahead(c: Call, index: Value, table: Value, look_up: Any) -> Value | None:
    """Reads a constant table now, if the indices are a slice or a broadcast of constants."""
    if table.constant is None or index.fake is None:
        return None
    if index.constant is not None:
        ids = index.constant
        is_uniform = ids.numel() > 0 and bool((ids == ids.flatten()[0]).all())
        if not is_uniform and ids.numel() > max(table.shape):
            return None
        try:
            found = look_up(ids)
        except (IndexError, RuntimeError):  # The slice may leave out the bad indices.
            return None
        if is_uniform and c.name == "embedding":
            found = found[(0,) * ids.dim()].expand(found.shape)
        return constant(found, f"{table.name}.{c.name}")
    source, *others = c.body.made_by(index, "narrow") or c.body.made_by(index, "expand") or [None]
    whole = source and _look_up_ahead(c, source, table, look_up)
    if not whole:
        return None
    if index.op == "narrow":
        return c.emit("narrow", whole, *others)
    return c.emit("expand", whole, index.shape + c.result_shape[-1:])


@rule("embedding")
def _embedding(c: Call) -> Value:
    if c.indices.rank and counts_along(c.body, c.indices, c.indices.shape[-1], -1):
        return reshape(c.body, narrow(c.body, c.x, 0, 0, c.indices.shape[-1]), c.result_shape)
    known = _look_up_ahead(c, c.indices, c.x, lambda ids: torch.embedding(c.x.constant, ids))
    return known or c.emit("embedding", c.indices, c.x)


@rule("gather.default")
def _gather(c: Call) -> Value:
    if 0 in (c.x.rank, c.index.rank):
        raise Unsupported("its input has no dimensions")
    known = None
    if (sliced := c.body.made_by(c.index, "narrow")) and _is_along(c, sliced):
        known = _look_up_ahead(c, c.index, c.x, lambda ids: c.x.constant.gather(c.dim, ids))
    return known or c.emit("gather", c.x, c.dim, c.index)


def _is_along(c: Call, narrowed: Sequence[Any]) -> bool:
    return narrowed[0].constant is not None and narrowed[1] == c.dim % c.x.rank


@rule("index_select.default")
def _index_select(c: Call) -> Value:
    return c.emit("index_select", c.x, c.dim, c.index)


def _has_mask(indices: Sequence[Value | None]) -> bool:
    return any(each and each.dtype in (torch.bool, torch.uint8) for each in indices)


def is_arange(body: Body, value: Any) -> bool:
    return bool(body.made_by((body.made_by(value, "reshape") or [value])[0], "arange"))


def counts_along(body: Body, value: Any, count: Size, dim: int) -> bool:
    """Whether it is 0, 1, 2 and so on along a negative `dim`, with no other dimension."""
    if not isinstance(value, Value) or value.fake is None or value.rank < -dim:
        return False
    shape = [1] * value.rank
    shape[dim] = count
    if value.constant is None or value.shape != shape:
        return value.shape == shape and is_arange(body, value)
    return bool(value.constant.flatten().tolist() == list(range(count)))


def _takes_all_in_order(c: Call) -> bool:
    """As Transformers does to broadcast a mask: mask[arange(B)[:, None, None], arange(T)]."""
    dims = iter(range(-len(c.result_shape), 0))
    return len(c.indices) == c.x.rank and all(
        any(counts_along(c.body, index, size, dim) for dim in dims)
        for index, size in zip(c.indices, c.x.shape, strict=True)
    )


@rule("index.Tensor _unsafe_index")
def _index(c: Call) -> Value:
    if _has_mask(c.indices):
        raise Unsupported("the size of what a mask selects depends on data")
    if _takes_all_in_order(c):
        return reshape(c.body, c.x, c.result_shape)
    return c.emit("index", c.x, c.indices)


@rule("index_put _unsafe_index_put")
def _index_put(c: Call) -> Value:
    values = c.cast(c.values)
    if not _has_mask(c.indices):
        return c.emit("index_put", c.x, c.indices, values, **c.options("accumulate"))
    *skipped, mask = c.indices
    if any(skipped) or c.accumulate or any(size != 1 for size in c.values.shape):
        raise Unsupported("a mask can only put one value")
    shape = mask.shape + [1] * (c.x.rank - len(skipped) - mask.rank)
    mask = reshape(c.body, c.cast(mask, torch.bool), shape)
    return c.emit("where", mask, reshape(c.body, values, []), c.x)


@rule("index_copy.default")
def _index_copy(c: Call) -> Value:
    if 0 in (c.x.rank, c.index.rank):
        raise Unsupported
    return c.emit("index_put", c.x, [None] * (c.dim % c.x.rank) + [c.index], c.source)


@rule("scatter.src scatter.value scatter_add.default")
def _scatter(c: Call) -> Value:
    shape = c.index.shape
    if not shape or len(shape) != c.x.rank:
        raise Unsupported("its input has no dimensions")
    indices = [
        reshape(c.body, arange(c.body, size), [size] + [1] * (len(shape) - dim - 1))
        for dim, size in enumerate(shape)
    ]
    indices[c.dim] = c.index
    values = c.src or c.body.scalar(c.value, c.result_dtype)
    for dim, size in enumerate(shape if c.src else ()):
        if c.src.shape[dim] != size:
            values = c.emit("narrow", values, dim, 0, size)
    return c.emit("index_put", c.x, indices, values, accumulate=c.name == "scatter_add")
