"""torch.compile: keeps variables out of its graphs, and needs no compiler to load its kernels."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from ..command import jit_of, report
from ..digests import digest
from ..files import is_installed, publish
from ..patching import Function, around

_BUILT_IN = "aten", "prims", "inductor", "c10d", "_c10d_functional"


def _cache() -> str:
    return os.environ.get("TORCHINDUCTOR_CACHE_DIR", "")


def hide_variables(debug_utils: Any) -> None:
    """Each graph holds a script for bug reports, with each variable of PyTorch and Triton."""

    @around(debug_utils, "generate_env_vars_string")
    def list_none(original: Function, /, *args: Any, **kwargs: Any) -> str:
        return "import os\n"


def skip_precompiling(codecache: Any) -> None:
    """Inductor would run the preprocessor for its header before it looks for a built kernel."""

    @around(codecache, "_precompile_header")
    def use_none(original: Function, /, *args: Any, **kwargs: Any) -> None:
        return None


def cache_probes(cpu_vec_isa: Any) -> None:
    """Each probe of the CPU starts another Python, which imports PyTorch."""

    @around(cpu_vec_isa.VecISA, "check_build")
    def probe(original: Function, self: Any, code: str) -> Any:
        passed = f"{_cache()}/probes/{digest(code, self.build_arch_flags())}.load_ok"
        if os.path.exists(passed):
            return True
        works = original(self, code)
        if works and jit_of(passed):
            publish(passed, b"")
        return works


def report_bypasses(compile_fx: Any) -> None:
    counters = compile_fx.counters

    def lookups() -> Any:
        return sum(counters["inductor"][f"fxgraph_cache_{end}"] for end in ("hit", "miss"))

    @around(compile_fx, "_compile_fx_inner")
    def compile_graph(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        before = lookups()
        graph = original(*args, **kwargs)
        jit = jit_of(_cache())
        if not jit:
            report("work", "inductor", "graph", "(unnamed)", f"its cache was moved to {_cache()}")
        elif jit == "inductor" and lookups() == before and hasattr(graph, "source_code"):
            report("work", jit, "graph", "(unnamed)", "Inductor bypassed its cache")
        return graph


def _own_sources() -> list[bytes]:
    """The modules that have been imported from neither Python's library nor an installed wheel."""
    foreign = [os.path.abspath(path) + "/" for path in sys.path if is_installed(path)]
    foreign += [os.path.dirname(os.__file__) + "/", str(Path(__file__).parents[1]) + "/"]
    modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
    files = {
        vars(each).get("__file__") or "" for each in modules if each.__name__ != "sitecustomize"
    }
    own = (Path(file) for file in files if not file.startswith(tuple(foreign)))
    return sorted(file.read_bytes() for file in own if file.suffix == ".py" and file.is_file())


def key_own_operators(autograd_cache: Any) -> None:
    """A graph's key names the program's own operators, but not the Python that they expand into."""
    torch = autograd_cache.torch

    @around(autograd_cache.AOTAutogradCacheDetails, "__init__")
    def describe(original: Function, self: Any, gm: Any, *args: Any, **kwargs: Any) -> None:
        original(self, gm, *args, **kwargs)
        graphs = (module.graph for module in gm.modules() if hasattr(module, "graph"))
        targets = (node.target for graph in graphs for node in graph.nodes)
        packets = (getattr(target, "overloadpacket", target) for target in targets)
        operators = {
            packet._qualified_op_name
            for packet in packets
            if isinstance(packet, torch._ops.OpOverloadPacket)
        }
        own = [name for name in operators if name.partition("::")[0] not in _BUILT_IN]
        if not own:
            return
        registrations = "".join(map(torch._C._dispatch_dump, own))
        files = set(map(Path, re.findall(r"registered at (/\S+\.py):", registrations)))
        sources = _own_sources()
        self.cubinet_operators = digest(
            sorted(file.read_bytes() for file in files if file.is_file()),
            sources if any(b"library" in source for source in sources) else [],
        )
