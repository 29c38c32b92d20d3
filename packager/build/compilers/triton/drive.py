"""Runs in the Python that has Triton. It reads request.json and writes answer.json."""

import ast
import contextlib
import hashlib
import importlib
import io
import json
import operator
import re
import subprocess
import sys
import sysconfig
from importlib import machinery, util
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
JSON_NAMES = {"true": True, "false": False, "null": None}


class Refusal(Exception):
    """The manifest asks for something that cannot be built."""


class FreshLoader(machinery.SourceFileLoader):
    """A .pyc file would hide an edit that keeps the source's size within one second."""

    def get_code(self, name: str | None) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def is_installed(path: Path) -> bool:
    return path.is_relative_to(LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(
        path.parts
    )


def import_source(request: dict[str, Any]) -> ModuleType:
    own = [Path(folder).resolve() for folder in request["folders"]]
    external = [Path(folder).resolve() for folder in request["external"]]

    def finder(folder: str) -> machinery.FileFinder:
        path = Path(folder).resolve()
        if is_installed(path) or not any(map(path.is_relative_to, own)):
            raise ImportError
        # A folder of other people's modules may lie inside one of the manifest's.
        if any(
            path.is_relative_to(other) and not any(each.is_relative_to(other) for each in own)
            for other in external
        ):
            raise ImportError
        extensions = machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES
        return machinery.FileFinder(folder, extensions, (FreshLoader, [".py"]))

    external += [Path(folder).resolve() for folder in sys.path[1:]]
    external = [folder for folder in external if folder not in own]
    sys.path_hooks.insert(0, finder)
    sys.path_importer_cache.clear()
    sys.path[:1] = request["folders"] + request["external"]
    module = importlib.import_module(request["module"])
    if not Path(module.__file__ or "").samefile(request["source"]):
        raise Refusal(
            f"Python takes '{request['module']}' for {module.__file__}. Rename the source"
        )
    return module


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
    module = import_source(request)
    import triton

    # Triton's own key has the values that a kernel takes from globals, wherever they came from.
    values = hashlib.sha256(sys.version.encode())
    for name, value in sorted(vars(module).items()):
        if function := unwrapped(value):
            with contextlib.suppress(Exception):
                values.update(f"{name} {function.cache_key}".encode())
    package = Path(triton.__file__).parent
    sources = []
    for name, each in sorted(sys.modules.items()):
        attributes = vars(each) if issubclass(type(each), ModuleType) else {}
        file = Path(attributes.get("__file__") or "")
        if name.partition(".")[0] in {"triton", *sys.stdlib_module_names}:
            continue
        # This script lies in the working folder, and so do modules that an import generates.
        if file.is_absolute() and file.is_file() and not file.resolve().is_relative_to(Path.cwd()):
            own = isinstance(attributes.get("__loader__"), FreshLoader)
            sources.append({"name": name, "file": str(file), "own": own})
    tools = [
        *package.rglob("*.py"),
        *package.glob("_C/libtriton*"),
        *package.glob("backends/nvidia/lib/*.bc"),
    ]
    tools += {ptxas_for(80), ptxas_for(100)}
    return {"values": values.hexdigest(), "sources": sources, "tools": sorted(map(str, tools))}


def ptxas_for(capability: int) -> Path:
    from triton import knobs

    newer = getattr(knobs.nvidia, "ptxas_blackwell", None) if capability >= 100 else None
    return Path((newer or knobs.nvidia.ptxas).path)


def option_value(text: str) -> Any:
    try:
        return JSON_NAMES[text] if text in JSON_NAMES else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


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
            if not (parts := re.fullmatch(r"(\*?\w+)(?::(1|2|4|8|16|32|64|128))?", types[name])):
                raise Refusal(f"'{types[name]}' is not a type such as i32, *fp16 or *fp16:16")
            signature[name] = parts[1]
            if parts[2]:
                hints[index,] = [["tt.divisibility", int(parts[2])]]
            remaining.append(types[name])
        elif name in values or (
            parameter.has_default and (parameter.is_constexpr or parameter.default is None)
        ):
            values.setdefault(name, parameter.default)
            signature[name] = "constexpr"
        else:
            raise Refusal(f"'{name}' needs a type in `signature`, or a value in `defines`")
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
    module: ModuleType, variant: dict[str, Any], request: dict[str, Any], stem: str
) -> dict[str, Any]:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia.compiler import CUDAOptions

    scope = {"tl": triton.language, **JSON_NAMES, **vars(module)}
    function = unwrapped(eval(variant["entry"], scope))
    if function is None:
        raise Refusal(f"its entry, {variant['entry']}, is not a @triton.jit function")
    values = {name: eval(text, scope) for name, text in variant["defines"].items()}
    source, types = specialised(function, variant["signature"], values)
    options = {name: option_value(text) for name, text in variant["options"].items()}
    for name in sorted(set(options) - set(CUDAOptions.__dataclass_fields__)):
        raise Refusal(
            f"Triton has no option '{name}'. It has num_warps and num_stages, among others"
        )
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
        name: operator.index(eval(text, scope | values))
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
    module = import_source(request)
    from triton import knobs

    results = []
    for index, variant in enumerate(request["variants"]):
        try:
            results.append(compile_variant(module, variant, request, str(index)))
        except Refusal as refusal:
            results.append({"refusal": str(refusal)})
        except Exception as error:
            results.append({"error": explained(error)})
    return {"variants": results, "nvdisasm": knobs.nvidia.nvdisasm.path if request["lines"] else ""}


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
