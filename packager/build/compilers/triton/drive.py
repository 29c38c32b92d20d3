"""Runs in the Python that has Triton. It reads request.json and writes answer.json."""

import ast
import contextlib
import hashlib
import importlib
import io
import json
import operator
import os
import re
import subprocess
import sys
from importlib import machinery, util
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from cubinet_observe import MANIFEST, Folders, Observer, Origin, digest_of_globals

JSON_NAMES = {"true": True, "false": False, "null": None}
# Triton's own variables that change the code.
CODE_VARIABLES = {"TRITON_F32_DEFAULT", "TRITON_DEFAULT_FP_FUSION", "TRITON_LIBDEVICE_PATH"}
CODE_VARIABLES |= {"TRITON_DEBUG", "PTXAS_OPTIONS", "DISABLE_PTXAS_OPT", "DISABLE_LLVM_OPT"}


class Refusal(Exception):
    """The manifest asks for something that cannot be built."""


class FreshLoader(machinery.SourceFileLoader):
    """A .pyc file would hide an edit that keeps the source's size within one second."""

    def get_code(self, name: str | None) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def import_source(request: dict[str, Any]) -> tuple[ModuleType, Observer]:
    folders = Folders(request["folders"], request["external"])

    def finder(folder: str) -> machinery.FileFinder:
        if folders.origin_of(Path(folder).resolve()) is not Origin.OWN:
            raise ImportError
        extensions = machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES
        return machinery.FileFinder(folder, extensions, (FreshLoader, [".py"]))

    sys.path_hooks.insert(0, finder)
    sys.path_importer_cache.clear()
    sys.path[:1] = request["folders"] + request["external"]
    observer = Observer(folders)
    try:
        module = importlib.import_module(request["module"])
    finally:
        refuse_withheld(observer, request)
    if not Path(module.__file__ or "").samefile(request["source"]):
        raise Refusal(
            f"Python takes '{request['module']}' for {module.__file__}. Rename the source"
        )
    return module, observer


def refuse_withheld(observer: Observer, request: dict[str, Any]) -> None:
    """The source or Triton would otherwise take its default, where the user has set a value."""
    for reader, variables in ("its source", observer.own_variables), ("Triton", CODE_VARIABLES):
        if names := ",".join(sorted(variables & set(request["withheld"]))):
            raise Refusal(
                f"{reader} reads {names} from the environment, which the build does not pass on. "
                f"Give --pass-env {names}, or unset that"
            )


def files_read(observer: Observer) -> list[dict[str, Any]]:
    """Each has a name that does not depend on where the checkout or a package is."""
    root = observer.folders.own[0]
    return [
        {
            "name": os.path.relpath(file, root) if own else os.path.join(*file.parts[-2:]),
            "file": str(file),
            "own": own,
        }
        for file, own in list(observer.files.items())
    ]


def evaluated(expression: str, scope: dict[str, Any]) -> Any:
    return eval(compile(expression.strip(), MANIFEST, "eval"), scope)


def unwrapped(function: Any) -> Any:
    """The function below @triton.autotune and @triton.heuristics, or None if it is no kernel."""
    from triton.runtime import JITFunction, KernelInterface

    while issubclass(type(function), KernelInterface):
        if isinstance(function, JITFunction):
            return function
        function = getattr(function, "fn", None)
    return None


def identify(_: dict[str, Any]) -> dict[str, Any]:
    """Importing Triton would take ten times as long."""
    spec = util.find_spec("triton")
    text = Path(spec.origin).read_text() if spec and spec.origin else ""
    version = re.search(r"__version__ = ['\"](.+)['\"]", text)
    return {"version": version[1] if version else ""}


def list_inputs(request: dict[str, Any]) -> dict[str, Any]:
    module, observer = import_source(request)
    read = files_read(observer)
    import triton

    # Triton's own key has the values that a kernel takes from globals, wherever they came from.
    values = hashlib.sha256(sys.version.encode())
    for name, value in sorted(vars(module).items()):
        if function := unwrapped(value):
            with contextlib.suppress(Exception):
                values.update(f"{name} {function.cache_key}".encode())
    package = Path(triton.__file__).parent
    sources, own_modules = [], []
    for name, each in sorted(sys.modules.items()):
        attributes = vars(each) if issubclass(type(each), ModuleType) else {}
        file = Path(attributes.get("__file__") or "")
        if name.partition(".")[0] in {"triton", *sys.stdlib_module_names}:
            continue
        # This script lies in the working folder, and so do modules that an import generates.
        if file.is_absolute() and file.is_file() and not file.resolve().is_relative_to(Path.cwd()):
            own = isinstance(attributes.get("__loader__"), FreshLoader)
            sources.append({"name": name, "file": str(file), "own": own})
            own_modules += [each] * own
    values.update(digest_of_globals(own_modules, observer.folders).encode())
    modules = {source["file"] for source in sources}
    data = sorted((each for each in read if each["file"] not in modules), key=str)
    tools = [
        *package.rglob("*.py"),
        *package.glob("_C/libtriton*"),
        *package.glob("backends/nvidia/lib/*.bc"),
    ]
    tools += {ptxas_for(80), ptxas_for(100)}
    return {
        "values": values.hexdigest(),
        "sources": sources,
        "data": data,
        "tools": sorted(map(str, tools)),
    }


def ptxas_for(capability: int) -> Path:
    from triton import knobs

    newer = getattr(knobs.nvidia, "ptxas_blackwell", None) if capability >= 100 else None
    return Path((newer or knobs.nvidia.ptxas).path)


def option_value(text: str) -> Any:
    try:
        return JSON_NAMES[text] if text in JSON_NAMES else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def refuse_untuned(entry: Any, given: set[str]) -> None:
    """A default must not stand in for what @triton.autotune or @triton.heuristics would choose."""
    from triton.backends.nvidia.compiler import CUDAOptions

    function = unwrapped(entry)
    while entry is not function:
        configs = getattr(entry, "configs", [])
        if any(config.pre_hook for config in configs):
            raise Refusal(
                "its @triton.autotune has a pre_hook, which a launch cannot run. Do the hook's "
                "work before each launch, and add .fn to `entry`"
            )
        # Each name, with its choices; a heuristic's are not known.
        choices: dict[str, list[Any]] = {name: [] for name in getattr(entry, "values", {})}
        for config in configs:
            for name, value in config.all_kwargs().items():
                choices.setdefault(name, []).append(value)
        defaults = {name: field.default for name, field in CUDAOptions.__dataclass_fields__.items()}
        defaults |= {parameter.name: parameter.default for parameter in function.params}
        for name in sorted(set(choices) & set(defaults) - given):
            if defaults[name] not in choices[name]:
                key = "defines" if name in function.arg_names else "options"
                raise Refusal(f"Triton's launcher would choose '{name}'. Give its value in `{key}`")
        entry = entry.fn


def declared_type(parameter: Any, given: str) -> tuple[str, str]:
    """An argument's type and its hint, as the function's own declarations leave them."""
    if not (parts := re.fullmatch(r"(\*?\w+)(?::(1|2|4|8|16|32|64|128))?", given)):
        raise Refusal(f"'{given}' is not a type such as i32, *fp16 or *fp16:16")
    kind = parts[1]
    annotated = parameter.annotation_type
    if parameter.is_const and re.match(r"\*[^k]", kind):
        kind = "*k" + kind[1:]
    if annotated and annotated != kind and {annotated, kind} != {"i1", "u1"}:
        raise Refusal(
            f"the function declares '{parameter.name}' as {annotated}, and `signature` has {kind}. "
            "Make them agree"
        )
    unaligned = parameter.do_not_specialize or parameter.do_not_specialize_on_alignment
    return kind, "" if unaligned else parts[2] or ""


def specialised(
    function: Any, types: dict[str, str], values: dict[str, Any]
) -> tuple[Any, list[str]]:
    """What Triton compiles, and the types of the arguments that remain."""
    from triton.compiler import ASTSource

    for name in sorted({*types, *values} - set(function.arg_names)):
        raise Refusal(f"it has no parameter '{name}'. It has {', '.join(function.arg_names)}")
    signature, hints, remaining = {}, {}, []
    for index, parameter in enumerate(function.params):
        name = parameter.name
        if name in types:
            if name in values or parameter.is_constexpr:
                raise Refusal(
                    f"'{name}' is a constexpr. Give it in `defines`, and not in `signature`"
                )
            signature[name], hint = declared_type(parameter, types[name])
            if hint:
                hints[index,] = [["tt.divisibility", int(hint)]]
            remaining.append(signature[name] + (hint and f":{hint}"))
        elif name in values or (
            parameter.has_default and (parameter.is_constexpr or parameter.default is None)
        ):
            values.setdefault(name, parameter.default)
            signature[name] = "constexpr"
        else:
            raise Refusal(f"'{name}' needs a type in `signature`, or a value in `defines`")
    if function.is_gluon():
        from triton.experimental.gluon._runtime import GluonASTSource

        return GluonASTSource(function, signature, values, hints), remaining
    return ASTSource(function, signature, values, hints), remaining


def assemble(ptx: str, target: str, capability: int, metadata: Any) -> tuple[bytes, str]:
    """Triton always takes the `a` form of a target, so it does not do this for the others."""
    Path("kernel.ptx").write_text(ptx)
    options = ["-v", f"--gpu-name={target}", *(getattr(metadata, "ptx_options", "") or "").split()]
    options += ["-lineinfo"] * (".loc" in ptx) + ["--fmad=false"] * (not metadata.enable_fp_fusion)
    words = [ptxas_for(capability), *options, "kernel.ptx", "-o", "kernel.cubin"]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stdout)
    return Path("kernel.cubin").read_bytes(), done.stdout


def compile_variant(
    module: ModuleType,
    observer: Observer,
    variant: dict[str, Any],
    request: dict[str, Any],
    stem: str,
) -> dict[str, Any]:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia.compiler import CUDAOptions

    scope = {"tl": triton.language, **JSON_NAMES, **vars(module)}
    entry = evaluated(variant["entry"], scope)
    function = unwrapped(entry)
    if function is None:
        raise Refusal(f"its entry, {variant['entry']}, is not a @triton.jit function")
    values = {name: evaluated(text, scope) for name, text in variant["defines"].items()}
    given = {*values, *variant["signature"]}
    source, types = specialised(function, variant["signature"], values)
    options = {name: option_value(text) for name, text in variant["options"].items()}
    for name in sorted(set(options) - set(CUDAOptions.__dataclass_fields__)):
        raise Refusal(
            f"Triton has no option '{name}'. It has num_warps and num_stages, among others"
        )
    if "arch" in options:
        raise Refusal("the option 'arch' would override the target. Use `targets`")
    refuse_untuned(entry, given | set(options))
    options.setdefault("debug", bool(function.debug))
    with observer.paused():
        for file in [options.get("ir_override"), *dict(options.get("extern_libs") or {}).values()]:
            if file:
                observer.note(Path(file), for_own_code=True)
    capability, target = request["capability"], request["target"]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
    cubin, log = compiled.asm["cubin"], printed.getvalue()
    ptx = re.sub(r"(?m)^\.target \w+", f".target {target}", compiled.asm["ptx"])
    # Triton prints no log for a variant that equals an earlier one.
    if ptx != compiled.asm["ptx"] or "registers" not in log:
        again, log = assemble(ptx, target, capability, compiled.metadata)
        cubin = cubin if ptx == compiled.asm["ptx"] else again
    Path(stem + ".ptx").write_text(ptx)
    Path(stem + ".cubin").write_bytes(cubin)
    constants = {
        name: operator.index(evaluated(text, scope | values))
        for name, text in variant["constants"].items()
    }
    if any(not -(1 << 63) <= value < 1 << 63 for value in constants.values()):
        raise Refusal("one of its constants does not fit in 64 bits")
    metadata = {
        name: value for name, value in compiled.metadata._asdict().items() if isinstance(value, int)
    }
    return {"types": types, "metadata": metadata, "constants": constants, "log": log}


def explained(error: BaseException | None) -> str:
    """Triton puts an error in a helper behind the error at its call."""
    return "" if error is None else f"{type(error).__name__}: {error}\n{explained(error.__cause__)}"


def compile_batch(request: dict[str, Any]) -> dict[str, Any]:
    module, observer = import_source(request)
    from triton import knobs

    observer.start_compiling()
    results = []
    for index, variant in enumerate(request["variants"]):
        try:
            results.append(compile_variant(module, observer, variant, request, str(index)))
        except Refusal as refusal:
            results.append({"refusal": str(refusal)})
        except Exception as error:
            results.append({"error": explained(error)})
    refuse_withheld(observer, request)
    return {
        "variants": results,
        "read": files_read(observer),
        "probed": observer.probed or not observer.variables <= set(request["passed"]),
        "nvdisasm": knobs.nvidia.nvdisasm.path if request["lines"] else "",
    }


def main() -> None:
    request = json.loads(Path("request.json").read_bytes())
    steps = {"identify": identify, "inputs": list_inputs, "compile": compile_batch}
    try:
        answer = steps[request["step"]](request)
    except Refusal as refusal:
        answer = {"refusal": str(refusal)}
    Path("answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
