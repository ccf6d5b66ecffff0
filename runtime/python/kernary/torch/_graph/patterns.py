"""Rewrites that span several ops, and spare a launch or a pass over memory."""

from typing import Any

import torch

from kernary.torch._graph.body import Body, Value, constant
from kernary.torch._graph.sizes import plain
from kernary.torch._graph.table import Call
from kernary.torch._graph.views import counts_along, is_arange, permute, reshape


def _are_constant(*values: Value | None) -> bool:
    return all(each is None or each.constant is not None for each in values)


def transposed(body: Body, matrix: Value) -> Value:
    if _are_constant(matrix):
        return constant(matrix.constant.T, f"{matrix.name}.t")
    return permute(body, matrix, [1, 0])


def recognized(c: Call, result: Value) -> Value:
    """Gives one built-in for an expression that ends in an elementwise op, if there is one."""
    if result.op not in ("add", "mul") or result.kwargs or not c.result_dtype.is_floating_point:
        return result
    match = _rope if result.op == "add" else _rms_norm
    left, right = result.args
    return match(c, left, right) or match(c, right, left) or result


def _has_result_dtype(c: Call, x: Any) -> bool:
    return isinstance(x, Value) and x.fake is not None and x.dtype == c.result_dtype


def _is_like_result(c: Call, x: Any) -> bool:
    return _has_result_dtype(c, x) and x.rank > 0 and x.shape == c.result_shape


def _rms_norm(c: Call, x: Any, scale: Any) -> Value | None:
    """x * rsqrt(mean(x ** 2, -1, keepdim=True) + eps)"""
    made_by = c.body.made_by
    (total,) = made_by(scale, "rsqrt") or [None]
    mean, eps = made_by(total, "add") or [None, None]
    (square,) = made_by(mean, "mean") or [None]
    is_square = made_by(square, "pow") == (x, 2) or made_by(square, "mul") == (x, x)
    if not (is_square and isinstance(eps, float) and _is_like_result(c, x)) or total.kwargs:
        return None
    over_rows = [{"dim": [dim], "keepdim": True} for dim in (-1, x.rank - 1)]
    if mean.kwargs not in over_rows or not isinstance(x.shape[-1], int):
        return None
    return c.emit("rms_norm", x, x.shape[-1:], eps=eps)


def _rope(c: Call, first: Any, second: Any) -> Value | None:
    """x * cos + cat([-x[..., half:], x[..., :half]], -1) * sin"""
    made_by = c.body.made_by
    x, cos = made_by(first, "mul") or [None, None]
    rotated, sin = made_by(second, "mul") or [None, None]
    halves, dim = made_by(rotated, "cat") or [[], None]
    if len(halves) != 2 or not _is_like_result(c, x) or x.rank < 2 or dim != x.rank - 1:
        return None
    if not (_has_result_dtype(c, cos) and _has_result_dtype(c, sin)):
        return None
    half = x.shape[-1] / 2
    (upper,) = made_by(halves[0], "neg") or [None]
    parts = made_by(upper, "narrow"), made_by(halves[1], "narrow")
    if parts != ((x, dim, half, half), (x, dim, 0, half)):
        return None
    return c.emit("rope", x, cos, sin)


def batch_norm(c: Call) -> Value:
    """Scales and shifts each channel: in the weights of the convolution before it, if it can."""
    terms = c.running_mean, c.running_var, c.weight, c.bias
    wide = torch.promote_types(c.result_dtype, torch.float32)
    channels = [c.x.shape[1]] + [1] * (c.x.rank - 2)
    if _are_constant(*terms):
        mean, variance, weight, bias = (each and each.constant.to(wide) for each in terms)
        factor = torch.rsqrt(variance + c.eps) * (1 if weight is None else weight)
        offset = (0 if bias is None else bias) - mean * factor
        if folded := _scaled_convolution(c, factor, offset):
            return folded
        scale = constant(factor.reshape(channels), f"{c.running_var.name}.scale")
        shift = constant(offset.reshape(channels), f"{c.running_mean.name}.shift")
    else:
        mean, variance, weight, bias = (each and c.cast(each, wide) for each in terms)
        scale = c.emit("rsqrt", c.emit("add", variance, c.eps))
        scale = c.emit("mul", scale, weight) if weight else scale
        shift = c.emit("sub", bias or 0, c.emit("mul", mean, scale))
        scale, shift = (reshape(c.body, each, channels) for each in (scale, shift))
    result = c.emit("add", c.emit("mul", c.x, scale), shift)
    return result if wide == c.result_dtype else c.cast(result)


def _scaled_convolution(c: Call, factor: torch.Tensor, offset: torch.Tensor) -> Value | None:
    arguments = c.body.made_by(c.x, "conv2d") or c.body.made_by(c.x, "conv1d")
    if not arguments or not _are_constant(*arguments[1:]) or arguments[1].rank != c.x.rank:
        return None
    x, weight, bias = arguments
    scaled = weight.constant * factor.reshape([-1] + [1] * (weight.rank - 1))
    shifted = offset + bias.constant * factor if bias else offset
    weights = (
        constant(tensor.to(weight.dtype), f"{weight.name}.{role}")
        for tensor, role in ((scaled, "folded"), (shifted, "folded_bias"))
    )
    return c.emit(c.x.op, x, *weights, **c.x.kwargs)


def attention(c: Call) -> Value:
    key, value, mask = c.key, c.value, c.attn_mask
    options = c.options("is_causal", "scale", "enable_gqa")
    if c.query.rank == key.rank == value.rank == 4:
        shared = _shared_heads(c.body, key), _shared_heads(c.body, value)
        if shared[0] and shared[1]:
            key, value = shared
        if all(shared) or c.query.shape[1] != c.key.shape[1]:
            options["enable_gqa"] = True
    if mask is not None and mask.dtype == torch.bool:
        terms = [each for each in _conjuncts(c.body, mask) if not _is_true(c.body, each)]
        lengths = c.query.shape[-2], c.key.shape[-2]
        others = [each for each in terms if not _is_causal(c.body, each, *lengths)]
        if len(others) < len(terms):
            options["is_causal"] = True
        mask = others[0] if others else None
        for other in others[1:]:
            mask = c.emit("bitwise_and", mask, other)
    if mask is not None:
        options = {"attn_mask": mask} | options
    return c.emit("scaled_dot_product_attention", c.query, key, value, **options)


def _shared_heads(body: Body, heads: Value) -> Value | None:
    """Gives the heads before each was repeated for its group of queries."""
    repeated, _ = body.made_by(heads, "reshape") or [None, None]
    single, shape = body.made_by(repeated, "expand") or [None, []]
    if len(shape) != 5 or single.fake is None or single.shape != [*shape[:2], 1, *shape[3:]]:
        return None
    if heads.shape != [shape[0], plain(shape[1] * shape[2]), *shape[3:]]:
        return None
    return reshape(body, single, [*shape[:2], *shape[3:]])


def _conjuncts(body: Body, mask: Value) -> list[Value]:
    """Gives the masks whose intersection this is, as they were before they were broadcast."""
    if broadcast := body.made_by(mask, "expand"):
        return _conjuncts(body, broadcast[0])
    both = body.made_by(mask, "bitwise_and")
    if not both or not all(isinstance(each, Value) for each in both):
        return [mask]
    return [term for each in both for term in _conjuncts(body, each)]


def _is_true(body: Body, mask: Value) -> bool:
    if _are_constant(mask):
        return bool(mask.constant.all())
    positions, bound = body.made_by(mask, "ge") or [None, None]
    return body.made_by(mask, "full") == ([], 1) or (bound == 0 and is_arange(body, positions))


def _is_causal(body: Body, mask: Value, queries: Any, keys: Any) -> bool:
    if _are_constant(mask):
        if mask.shape[-2:] != [queries, keys]:
            return False
        return bool((mask.constant == mask.constant.new_ones(queries, keys).tril()).all())
    key, query = body.made_by(mask, "le") or [None, None]
    return counts_along(body, key, keys, -1) and counts_along(body, query, queries, -2)


def merge_projections(body: Body, results: list[Value]) -> None:
    """Makes one product of the linear layers that read the same tensor, as for q, k and v."""
    siblings: dict[tuple[Value, int], list[Value]] = {}
    for call in body.needed(results):
        if call.op == "linear" and _are_constant(*call.args[1:]) and call.fake is not None:
            x, weight, *bias = call.args
            if weight.rank == 2 and all(each.shape == weight.shape[:1] for each in bias):
                siblings.setdefault((x, call.epoch), []).append(call)
    merged = {calls[0]: _merge(calls) for calls in siblings.values() if len(calls) > 1}
    body.calls = [each for call in body.calls for each in (merged.get(call), call) if each]


def _merge(calls: list[Value]) -> Value:
    """Gives the merged call, and turns the others into views of it."""
    weights = [call.args[1] for call in calls]
    name = f"{weights[0].name}.merged"
    arguments = [calls[0].args[0], constant(torch.cat([each.constant for each in weights]), name)]
    if any(len(call.args) == 3 for call in calls):
        biases = [
            call.args[2].constant if len(call.args) == 3 else w.constant.new_zeros(w.shape[0])
            for call, w in zip(calls, weights, strict=True)
        ]
        arguments.append(constant(torch.cat(biases), f"{name}_bias"))
    whole, start = Value("linear", arguments), 0
    for call, weight in zip(calls, weights, strict=True):
        call.op, call.args = "narrow", (whole, -1, start, weight.shape[0])
        start += weight.shape[0]
    return whole
