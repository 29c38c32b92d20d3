"""CPU time of a cold build of a CUB matrix, beside one nvcc run for each variant."""

import json
import shutil
import struct
import tempfile
from pathlib import Path

from measuring import measure, parser

ENTRY = "cumulate<{type}, {threads}, {items}>"
MATRIX = {"type": ["float", "int"], "threads": [64, 128, 256, 512], "items": [2, 4, 8]}
TARGET = "sm_90a"


def machine_code(cubin: Path, symbol: str) -> bytes:
    data = cubin.read_bytes()
    (table,) = struct.unpack_from("<Q", data, 0x28)
    count, names = struct.unpack_from("<HH", data, 0x3C)
    headers = [struct.unpack_from("<I20xQQ", data, table + 64 * i) for i in range(count)]
    for name, start, size in headers:
        if data.startswith(f".text.{symbol}\0".encode(), headers[names][1] + name):
            return data[start : start + size]
    raise SystemExit(f"{cubin} has no code for {symbol}")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--nvcc", default="nvcc")
    options.add_argument("--jobs", default="2")
    arguments = options.parse_args()
    cubinet = arguments.cubinet
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(Path(__file__).with_name("cub_matrix.cu"), folder)
        kernel = {"name": "cumulate", "source": "cub_matrix.cu", "entry": ENTRY, "matrix": MATRIX}
        manifest = {"name": "bench", "targets": [TARGET], "kernels": [kernel]}
        (folder / "m.json").write_text(json.dumps(manifest))
        build = [cubinet, "build", "m.json", "-o", "a", "--cache-dir", "cache"]
        batched = measure([*build, "--nvcc", arguments.nvcc, "-j", arguments.jobs], folder).cpu

        listed = json.loads(measure([cubinet, "ls", "a", "--json"], folder).output)["artifacts"]
        files = json.loads(measure([cubinet, "extract", "a", "-o", "x", "--json"], folder).output)
        solo = 0.0
        identical = 0
        for artifact in listed:
            params, symbol = artifact["params"], artifact["symbol"]
            source = f'#include "cub_matrix.cu"\nauto* keep = {ENTRY.format(**params)};\n'
            (folder / "solo.cu").write_text(source)
            command = [arguments.nvcc, "-cubin", f"-arch={TARGET}", "-DNDEBUG", "solo.cu"]
            solo += measure(command, folder).cpu
            [packed] = [row["file"] for row in files["artifacts"] if row["params"] == params]
            expected = machine_code(folder / "solo.cubin", symbol)
            identical += machine_code(folder / packed, symbol) == expected

    print(f"one nvcc for each of {len(listed)} variants: {solo:.1f} s of CPU")
    print(f"cubinet build -j {arguments.jobs}: {batched:.1f} s of CPU, {solo / batched:.1f}x less")
    print(f"identical machine code: {identical} of {len(listed)}")
    if identical != len(listed):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
