"""`custom_op`."""

from typing import Any

import torch

from kernary import _core
from kernary._errors import Error
from kernary.torch._dtypes import DTYPES
from kernary.torch._shapes import fake_outputs

_WORDS = {"none": "None", "true": "True", "false": "False"}

# By PyTorch's name, so that `export` can put a custom op back into a graph as an op.
REGISTERED: dict[str, _core.Op] = {}


def custom_op(op: _core.Op, name: str | None = None) -> torch.library.CustomOpDef:
    """Registers an op with PyTorch as `name`, by default "kernary::" and the op's own name.

    Its schema and its shape function come from its first declaration. To train through it, call
    `register_autograd` on the result.
    """
    if not isinstance(op, _core.Op):
        raise Error(f"custom_op: op must come from Cache.op, and is a {type(op).__name__}")
    declarations = _core.declarations(op)
    declaration = declarations[0]
    parameters = [each for each in declaration["parameters"] if each["type"] != "None"]
    names = [parameter["name"] for parameter in parameters]
    # These are None in the schema, and then are left out of the call.
    omissible = {each["name"] for each in parameters if _has_hidden_default(each, declarations)}
    parameters = [
        each | {"is_optional": True, "default": "none"} if each["name"] in omissible else each
        for each in parameters
    ]
    result_count = declaration["result_count"]
    is_list = declaration["returns_list"]
    has_tensors = any(parameter["type"].startswith("Tensor") for parameter in parameters)

    def by_name(positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(names, positional, strict=False)) | named
        arguments = {
            key: value for key, value in given.items() if value is not None or key not in omissible
        }
        # With no tensor to go by, only a device of PyTorch's makes the result a tensor.
        if not has_tensors and "device" in names and arguments.get("device") is None:
            arguments["device"] = torch.device("cpu")
        return arguments

    def run(*positional: Any, **named: Any) -> Any:
        # PyTorch has already given a tensor subclass its say.
        with torch._C.DisableTorchFunctionSubclass():
            results = op(**by_name(positional, named))
        return results if result_count else None

    def plan(*positional: Any, **named: Any) -> Any:
        outputs = fake_outputs(op, by_name(positional, named))
        if is_list:
            return outputs
        if len(outputs) == 1:
            return outputs[0]
        return tuple(outputs) or None

    returns = "Tensor[]" if is_list else f"({', '.join(['Tensor'] * result_count)})"
    name = name or f"kernary::{op.name}"
    registered = torch.library.custom_op(
        name,
        run,
        mutates_args=[parameter["name"] for parameter in parameters if parameter["is_written"]],
        schema=f"({_schema_of(parameters)}) -> {returns}",
    )
    registered.register_fake(plan)
    REGISTERED[name] = op
    return registered


def _has_hidden_default(parameter: dict[str, Any], declarations: list[dict[str, Any]]) -> bool:
    """Whether a schema cannot spell the default, or the overloads that it covers disagree on it."""

    def defaults_of(declaration: dict[str, Any]) -> dict[str, str | None]:
        return {each["name"]: each["default"] for each in declaration["parameters"]}

    overloads = [defaults_of(declaration) for declaration in declarations]
    defaults = {each[parameter["name"]] for each in overloads if each.keys() == overloads[0].keys()}
    if defaults <= {None, "none"}:
        return False
    return len(defaults) > 1 or parameter["type"].startswith(("Tensor", "Device"))


def _schema_of(parameters: list[dict[str, Any]]) -> str:
    words = [_spelling_of(parameter, number) for number, parameter in enumerate(parameters)]
    named = [parameter for parameter in parameters if parameter["is_keyword_only"]]
    # A custom op cannot have a tensor that must be named.
    if named and not any(parameter["type"].startswith("Tensor") for parameter in named):
        words.insert(len(words) - len(named), "*")
    return ", ".join(words)


def _spelling_of(parameter: dict[str, Any], number: int) -> str:
    kind: str = parameter["type"]
    if parameter["is_written"]:
        kind = kind.replace("Tensor", f"Tensor(a{number}!)")
    if parameter["is_optional"]:
        kind += "?"
    default = parameter["default"]
    if default is None:
        return f"{kind} {parameter['name']}"
    if kind.startswith("ScalarType") and default in DTYPES:
        default = str(DTYPES[default]).removeprefix("torch.")
    if kind.startswith("int[]") and default != "none" and not default.startswith("["):
        default = f"[{default}]"
    return f"{kind} {parameter['name']}={_WORDS.get(default, default)}"
