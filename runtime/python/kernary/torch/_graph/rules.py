"""Rules for the ops that compute. PyTorch decomposes any op that has no rule."""

import functools
from typing import Any

import sympy
import torch

from kernary.torch._graph import patterns
from kernary.torch._graph.body import Value
from kernary.torch._graph.sizes import Unsupported, plain
from kernary.torch._graph.table import Call, rule

_ELEMENTWISE = """
    abs add addcdiv addcmul bitwise_and bitwise_or bitwise_xor ceil clamp cos div eq erf exp expm1
    floor ge gelu gt isnan le lerp log log1p logical_and logical_not logical_or lt masked_fill
    maximum minimum mul ne neg pow reciprocal relu remainder round rsqrt sigmoid sign silu sin sqrt
    sub tanh where.self where.Scalar where.ScalarSelf where.ScalarOther
    acos acosh asin asinh atanh copysign erfc hypot lgamma signbit
    atan atan2 bitwise_not celu cosh exp2 fmod hardsigmoid hardswish hardtanh isfinite isinf
    leaky_relu log10 log2 log_sigmoid logical_xor mish relu6 selu sinh softplus tan threshold trunc
    __and__ __or__ __xor__ max.other min.other
"""
_RENAMED = {
    "__and__": "bitwise_and",
    "__or__": "bitwise_or",
    "__xor__": "bitwise_xor",
    "log_sigmoid": "logsigmoid",
    "max": "maximum",
    "min": "minimum",
}
_REAL_FUNCTIONS = {
    "Add": "add",
    "Mul": "mul",
    "IntTrueDiv": "div",
    "FloatTrueDiv": "div",
    "FloatPow": "pow",
    "Pow": "pow",
    "OpaqueUnaryFn_sqrt": "sqrt",
    "OpaqueUnaryFn_log": "log",
    "OpaqueUnaryFn_exp": "exp",
}


def _is_real_formula(number: Any) -> bool:
    return isinstance(number, sympy.Expr) and not number.is_integer


def _real(c: Call, number: Any) -> Value:
    """Computes a float that depends on sizes, such as `T ** -0.5`, as a tensor."""
    kind = type(number).__name__
    if kind == "ToFloat":
        return _real(c, number.args[0])
    if not _is_real_formula(plain(number)):
        return c.body.scalar(plain(number), torch.float64)
    if kind not in _REAL_FUNCTIONS:
        raise Unsupported(f"the number {number} is not known until the model runs")
    emit = functools.partial(c.emit, _REAL_FUNCTIONS[kind])
    operands = [_real(c, each) for each in number.args]
    return emit(*operands) if len(operands) == 1 else functools.reduce(emit, operands)


@rule(_ELEMENTWISE)
def _elementwise(c: Call) -> Value:
    required = [each for each in c.parameters if not (each.has_default_value() or each.kwarg_only)]
    operands = [c.arguments[each.name] for each in required]
    options = c.options(*c.arguments.keys() - {each.name for each in required})
    tensors = [each for each in operands if isinstance(each, Value)]
    if not tensors or any(isinstance(each, complex) for each in operands):
        raise Unsupported
    if c.name in ("add", "sub") and repr(operands[1]) == "0" and tensors[0].dtype == torch.int64:
        return tensors[0]
    if c.name == "mul" and repr(operands[1]) in ("1", "1.0") and c.x.dtype == c.result_dtype:
        return c.x
    # Integers would become f32 whatever the default dtype, or f64 beside a float's tensor.
    has_real = any(map(_is_real_formula, operands))
    needs_cast = c.result_dtype.is_floating_point and (has_real or c.result_dtype != torch.float32)
    if needs_cast and c.name != "where" and not any(x.dtype.is_floating_point for x in tensors):
        operands = [c.cast(each) if isinstance(each, Value) else each for each in operands]
    operands = [_real(c, each) if _is_real_formula(each) else each for each in operands]
    operands = [c.aligned(each) if len(tensors) > 1 else each for each in operands]
    result = c.emit(_RENAMED.get(c.name, c.name), *operands, **options)
    if has_real or (c.name == "where" and len(tensors) == 1):
        return c.cast(result)
    return patterns.recognized(c, result)


@rule("rsub")
def _rsub(c: Call) -> Value:
    return c.emit("sub", c.other, c.x, **c.options("alpha"))


@rule("floor_divide")
def _floor_divide(c: Call) -> Value:
    return c.emit("div", c.x, c.other, rounding_mode="floor")


@rule("clamp_min clamp_max")
def _clamp_one_side(c: Call) -> Value:
    return c.emit("clamp", c.x, **c.options("min", "max"))


@rule("elu")
def _elu(c: Call) -> Value:
    if (c.scale, c.input_scale) != (1, 1):
        raise Unsupported
    return c.emit("elu", c.x, **c.options("alpha"))


@rule("sum mean prod amax amin argmax argmin any all var.correction max.default min.default")
def _reduction(c: Call) -> Value:
    name = {"max": "amax", "min": "amin"}.get(c.name, c.name)
    return c.emit(name, c.x, **c.options("dim", "keepdim", "dtype", "correction"))


@rule("max.dim min.dim")
def _extreme_and_index(c: Call) -> list[Value | None]:
    options = {"dim": c.dim, "keepdim": c.keepdim}
    index = c.emit(f"arg{c.name}", c.x, **options) if c.x.dtype != torch.bool else None
    return [c.emit(f"a{c.name}", c.x, **options), index]


@rule("var_mean.correction")
def _var_mean(c: Call) -> list[Value]:
    options = c.options("dim", "keepdim")
    return [
        c.emit("var", c.x, **options, **c.options("correction")),
        c.emit("mean", c.x, **options),
    ]


@rule("std.correction")
def _std(c: Call) -> Value:
    return c.emit("sqrt", c.emit("var", c.x, **c.options("dim", "keepdim", "correction")))


@rule("linalg_vector_norm")
def _vector_norm(c: Call) -> Value:
    if c.ord != 2:
        raise Unsupported
    x = c.cast(c.x, torch.promote_types(c.result_dtype, torch.float32))
    norm = c.emit("sqrt", c.emit("sum", c.emit("mul", x, x), **c.options("dim", "keepdim")))
    return norm if c.result_dtype.itemsize >= 4 else c.cast(norm)


@rule("softmax.int _softmax log_softmax.int _log_softmax cumsum.default")
def _along_row(c: Call) -> Value:
    dtype = {"dtype": c.result_dtype} if c.dtype or c.half_to_float else {}
    return c.emit(c.name.lstrip("_"), c.x, c.dim, **dtype)


def _require_static(what: str, *sizes: Any) -> None:
    if not all(isinstance(size, int) for size in sizes):
        raise Unsupported(f"{what} must not be dynamic")


@rule("layer_norm rms_norm")
def _norm(c: Call) -> Value:
    _require_static("normalized_shape", *c.normalized_shape)
    return c.emit(c.name, c.x, c.normalized_shape, **c.options("weight", "bias", "eps"))


@rule("native_layer_norm")
def _native_layer_norm(c: Call) -> list[Value]:
    _require_static("normalized_shape", *c.normalized_shape)
    result = c.emit("layer_norm", c.x, c.normalized_shape, c.weight, c.bias, c.eps)
    x = c.cast(c.x, torch.promote_types(c.x.dtype, torch.float32))
    rows = {"dim": list(range(-len(c.normalized_shape), 0)), "keepdim": True}
    scale = c.emit("rsqrt", c.emit("add", c.emit("var", x, correction=0, **rows), c.eps))
    return [
        result,
        *(c.cast(each, c.fakes[1].dtype) for each in (c.emit("mean", x, **rows), scale)),
    ]


@rule("group_norm native_group_norm")
def _group_norm(c: Call) -> Any:
    _require_static("num_groups", c.num_groups or c.group)
    result = c.emit("group_norm", c.x, c.num_groups or c.group, c.weight, c.bias, c.eps)
    return result if c.name == "group_norm" else [result, None, None]


@rule("batch_norm native_batch_norm _native_batch_norm_legit_no_training")
def _batch_norm(c: Call) -> Any:
    if c.training and c.running_mean is not None:
        raise Unsupported("it changes its running statistics; call eval() on the model")
    if c.training:
        raise Unsupported
    result = patterns.batch_norm(c)
    return result if c.name == "batch_norm" else [result, None, None]


@rule("linear")
def _linear(c: Call) -> Value:
    return c.emit("linear", c.x, c.weight, *([c.bias] if c.bias else []))


@rule("matmul mm.default bmm.default mv dot")
def _matmul(c: Call) -> Value:
    return c.emit("matmul", *c.arguments.values())


@rule("addmm.default baddbmm.default")
def _addmm(c: Call) -> Value:
    left, right = c.mat1 or c.batch1, c.mat2 or c.batch2
    if c.name == "addmm" and c.alpha == c.beta == 1:
        return c.emit("linear", left, patterns.transposed(c.body, right), c.x)
    product = c.emit("matmul", left, right)
    product = product if c.alpha == 1 else c.emit("mul", product, c.alpha)
    return product if c.beta == 0 else c.emit("add", product, c.x, alpha=c.beta)


@rule("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu")
def _attention(c: Call) -> Any:
    if c.dropout_p != 0:
        raise Unsupported("its dropout is random; call eval() on the model")
    if isinstance(c.scale, sympy.Basic):
        raise Unsupported("its scale is not known until the model runs")
    result = patterns.attention(c)
    return result if len(c.fakes) == 1 else [result, None]


def _window(c: Call, count: int, *names: str) -> dict[str, Any]:
    """Gives a window's options with a number for each dimension, without the empty ones."""
    options = {name: c.arguments[name] for name in names if c.arguments[name] != []}
    for name, sizes in options.items():
        if not isinstance(sizes, str):
            sizes = sizes if isinstance(sizes, list) else [sizes]
            _require_static(name, *sizes)
            options[name] = sizes * (count // len(sizes))
    return options


@rule("conv1d conv2d convolution")
def _convolution(c: Call) -> Value:
    count = c.weight.rank - 2
    if c.transposed or count > 2:
        raise Unsupported("Kernary has no transposed or 3-D convolution")
    options = _window(c, count, "stride", "padding", "dilation")
    if c.padding == "valid":
        del options["padding"]
    return c.emit(f"conv{count}d", c.x, c.weight, c.bias, **options, **c.options("groups"))


@rule("max_pool1d max_pool2d max_pool1d_with_indices max_pool2d_with_indices")
def _max_pool(c: Call) -> Any:
    name = c.name.removesuffix("_with_indices")
    options = _window(c, int(name[-2]), "kernel_size", "stride", "padding", "dilation")
    result = c.emit(name, c.x, **options, **c.options("ceil_mode"))
    return result if c.name == name else [result, None]


@rule("avg_pool1d avg_pool2d")
def _avg_pool(c: Call) -> Value:
    window = _window(c, int(c.name[-2]), "kernel_size", "stride", "padding")
    options = c.options("ceil_mode", "count_include_pad", "divisor_override")
    return c.emit(c.name, c.x, **window, **options)


@rule(
    """adaptive_avg_pool1d adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_max_pool1d
    adaptive_max_pool2d"""
)
def _adaptive_pool(c: Call) -> Any:
    result = c.emit(c.name.lstrip("_"), c.x, c.result_shape[-int(c.name[-2]) :])
    return [result, None] if len(c.fakes) == 2 else result


@rule("pad constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d")
def _pad(c: Call) -> Value:
    amounts = c.pad or c.padding or []
    if all(amount == 0 for amount in amounts):
        return c.x
    modes = {"reflection": "reflect", "replication": "replicate", "constant": "constant"}
    mode = c.mode or modes[c.name.partition("_")[0]]
    if not all(isinstance(amount, int) for amount in amounts):
        if mode != "constant":
            raise Unsupported("its amounts must not be dynamic")
        return _pad_by_joining(c, amounts)
    if len(amounts) > 8:
        return _pad_by_joining(c, amounts)
    return c.emit("pad", c.x, amounts, mode=mode, **({"value": c.value} if c.value else {}))


def _pad_by_joining(c: Call, amounts: list[Any]) -> Value:
    x, shape = c.x, c.x.shape
    filler = c.body.scalar(c.value or 0, c.result_dtype)
    for i, amount in enumerate(amounts):
        dim, is_before = -1 - i // 2, i % 2 == 0
        if amount == 0:
            continue
        added, removed = plain(sympy.Max(amount, 0)), plain(sympy.Max(-amount, 0))
        kept = c.emit("narrow", x, dim, removed if is_before else 0, plain(shape[dim] - removed))
        size, shape[dim] = shape[dim], added
        parts = [c.emit("expand", filler, list(shape)), kept]
        x = c.emit("cat", parts if is_before else parts[::-1], dim)
        shape[dim] = size + amount
    return x


@rule(
    """upsample_nearest1d upsample_nearest2d _upsample_nearest_exact1d _upsample_nearest_exact2d
    upsample_linear1d upsample_bilinear2d upsample_bicubic2d"""
)
def _resize(c: Call) -> Value:
    scales = c.scale_factors or ([c.scales_h, c.scales_w] if c.x.rank == 4 else [c.scales])
    if not c.x.dtype.is_floating_point or any(isinstance(x, sympy.Basic) for x in scales):
        raise Unsupported
    options: dict[str, Any] = {"mode": c.name.partition("upsample_")[2][:-2].replace("_", "-")}
    if c.align_corners:
        options["align_corners"] = True
    # A scale moves the points that are read, beyond setting the result's size.
    named = zip(("scales_w", "scales_h"), reversed(scales), strict=False)
    options |= {name: scale for name, scale in named if scale is not None}
    return c.emit("interpolate", c.x, size=c.result_shape[2:], **options)
