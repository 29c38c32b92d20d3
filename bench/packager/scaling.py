"""Time and memory of cold builds and no-change rebuilds, as the number of artifacts grows.

Every artifact is a different kernel, compiled by the real nvcc.
"""

import json
import tempfile
from pathlib import Path

from measuring import measure, parser

SOURCE = "template <int K> __global__ void scale(int* p) { p[threadIdx.x] *= K; }\n"
VARIANTS_PER_ENTRY = 250
REBUILDS = 7


def write_project(folder: Path, count: int) -> None:
    (folder / "scale.cu").write_text(SOURCE)
    values = range(count)
    kernels = [
        {
            "name": f"scale{first}",
            "source": "scale.cu",
            "entry": "scale<{k}>",
            "matrix": {"k": list(values[first : first + VARIANTS_PER_ENTRY])},
        }
        for first in values[::VARIANTS_PER_ENTRY]
    ]
    manifest = {"name": "bench", "targets": ["sm_90"], "kernels": kernels}
    (folder / "m.json").write_text(json.dumps(manifest))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("counts", type=int, nargs="*", default=[1000, 10000])
    options.add_argument("--keep", type=Path, help="leave the projects and caches in this folder")
    arguments = options.parse_args()
    print("artifacts  build      wall s    CPU s  own CPU s  own MB")
    with tempfile.TemporaryDirectory() as temporary:
        for count in arguments.counts:
            folder = (arguments.keep or Path(temporary)) / str(count)
            folder.mkdir(parents=True, exist_ok=True)
            write_project(folder, count)
            build = [arguments.cubinet, "build", "m.json", "-o", "a", "--cache-dir=cache", "--json"]
            costs = [measure(build, folder) for _ in range(1 + REBUILDS)]
            compiled = [json.loads(cost.output)["compiled"] for cost in costs]
            if any(compiled[1:]):
                raise SystemExit(f"a rebuild compiled something: {compiled}")
            rows = {"cold": costs[0]} if compiled[0] == count else {}
            rows["no change"] = min(costs[1:], key=lambda cost: cost.wall)
            for label, cost in rows.items():
                print(
                    f"{count:9}  {label:9} {cost.wall:7.2f} {cost.cpu:8.2f} {cost.own_cpu:10.2f}"
                    f" {cost.own_memory / 1e6:7.0f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
