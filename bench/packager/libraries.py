"""The size of a library's imported device code, beside nvcc's own and solid zstd.

Needs readelf and zstd on PATH. zstd takes about a second of CPU for each megabyte of code.
"""

import re
import tempfile
from pathlib import Path

from measuring import measure, parser
from size import solid_size


def main() -> None:
    options = parser(__doc__)
    options.add_argument("libraries", type=Path, nargs="+", help="shared libraries with CUDA code")
    arguments = options.parse_args()
    for library in map(Path.resolve, arguments.libraries):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            cost = measure([arguments.cubinet, "import", library, "-o", "a"], folder)
            measure([arguments.cubinet, "extract", "a", "-o", "images"], folder)
            # In the library's own order.
            images = sorted(
                folder.glob("images/*/*"), key=lambda file: [*map(int, file.name.split(".")[:2])]
            )
            sections = measure(["readelf", "-SW", library], folder).output
            sizes = {
                f"{len(images)} images": sum(image.stat().st_size for image in images),
                "as nvcc stored them": int(
                    re.findall(r"\.nv_fatbin(?: +\w+){3} +(\w+)", sections)[0], 16
                ),
                "cubinet": (folder / "a").stat().st_size,
                "zstd -19, solid": solid_size(images, ["zstd", "-19"]),
            }
        print(f"{library.name}: imported in {cost.cpu:.0f} s of CPU")
        for method, size in sizes.items():
            print(f"  {method:22} {size / 1e6:8.2f} MB", flush=True)


if __name__ == "__main__":
    main()
