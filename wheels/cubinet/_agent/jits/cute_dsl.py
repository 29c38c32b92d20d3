"""CuTe DSL: gives `cute.compile` a disk cache.

The cache lies around the MLIR passes, which take most of the time and depend only on the traced
module and the pipeline. Tracing and the binding of arguments run as they always do.
"""

import io
import os
import re
import sys
from pathlib import Path
from typing import Any

from ..command import report
from ..digests import digest, file_digest
from ..files import portable, publish
from ..patching import Function, around


def _replace_contents(module: Any, compiled: Any) -> None:
    for operation in list(module.body.operations):
        operation.erase()
    for operation in list(compiled.body.operations):
        module.body.append(operation)
    attributes = compiled.operation.attributes
    for named in (attributes[index] for index in range(len(attributes))):
        module.operation.attributes[named.name] = named.attr


def cache_compiles(compiler: Any) -> None:
    @around(compiler.Compiler, "compile")
    def compile_module(
        original: Function, self: Any, module: Any, pipeline: str, *args: Any, **kwargs: Any
    ) -> Any:
        text = str(module)
        name = "".join(re.findall(r"func @(\w+)", text)[:1])[:80] or "(unnamed)"
        folder = os.environ.get("CUTE_DSL_CACHE_DIR")
        if not folder or "dump-" in pipeline or os.environ.get("CUTE_DSL_NO_CACHE") == "1":
            report("work", "cute_dsl", "kernel", name, "its settings ask for a compile each time")
            return original(self, module, pipeline, *args, **kwargs)
        passes = Path(sys.modules["cutlass._mlir._mlir_libs._cutlass_ir"].__file__ or "")
        release = sys.modules["cutlass"].__version__, passes.name, passes.stat().st_size
        linked = [file_digest(path) for path in re.findall(r"[^\s,='\"]+\.bc\b", pipeline)]
        key = digest(release, portable(text), portable(pipeline), linked)
        path = f"{folder}/compiled/{key[:40]}/{name}.mlirbc"
        if os.path.exists(path):
            _replace_contents(module, type(module).parse(Path(path).read_bytes(), module.context))
            return original(self, module, "builtin.module()", *args, **kwargs)

        # The DSL's own hook adds code that depends on the arguments, which the key does not cover.
        finish = self._post_compile_hook

        def save_and_finish(compiled: Any) -> None:
            compiled.operation.write_bytecode(bytecode := io.BytesIO())
            publish(path, bytecode.getvalue())
            if finish:
                finish(compiled)

        with compiler.PostCompileHookContext(self, save_and_finish):
            return original(self, module, pipeline, *args, **kwargs)
