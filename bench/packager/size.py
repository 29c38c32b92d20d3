"""The size of an imported set of cubins, beside other ways to compress them.

Needs zstd, xz and fatbinary on PATH. By default it downloads the flashinfer-cubin wheel (460 MB)
to a temporary folder, and takes about an hour of CPU, nearly all of it for the other methods.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from measuring import measure, parser

CORPUS = "flashinfer-cubin==0.6.13"
SOLID = (["zstd", "-19", "--long=27"], ["xz", "-9"])


def download(folder: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*pip, "-q", "-d", str(folder), CORPUS], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "corpus", [n for n in wheel.namelist() if n.endswith(".cubin")])
    return folder / "corpus"


def zstd_size(file: Path) -> int:
    return len(subprocess.check_output(["zstd", "-19", "-c", file]))


def fatbinary_size(file: Path, target: str, folder: Path) -> int:
    (folder / "k.cubin").write_bytes(file.read_bytes())
    image = f"--image3=kind=elf,sm={target.removeprefix('sm_')},file=k.cubin"
    command = ["fatbinary", "--create=k.fatbin", "--compress-all", "--compress-mode=size", image]
    subprocess.run(command, cwd=folder, check=True)
    return (folder / "k.fatbin").stat().st_size


def solid_size(files: list[Path], command: list[str]) -> int:
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as process:
            assert process.stdin is not None
            for file in files:
                process.stdin.write(file.read_bytes())
        if process.returncode != 0:
            raise SystemExit(f"{command} failed")
        return output.tell()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("corpus", type=Path, nargs="?", help="a folder of cubins")
    options.add_argument(
        "--every", type=int, default=1, help="compress every Nth file alone, and scale up"
    )
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = (arguments.corpus or download(folder)).resolve()
        cost = measure([arguments.cubinet, "import", corpus, "-o", "a"], folder)
        print(f"import: {cost.wall:.0f} s, {cost.cpu:.0f} s of CPU, {cost.own_memory / 1e6:.0f} MB")
        print(measure([arguments.cubinet.with_name("fetch_bench"), "a"], folder).output, end="")
        listing = json.loads(measure([arguments.cubinet, "ls", "a", "--json"], folder).output)
        targets = {corpus / row["path"]: row["target"] for row in listing["artifacts"]}
        files = sorted(targets)

        def show(method: str, size: float) -> None:
            print(f"{method:32} {size / 1e6:8.1f} MB {size / listing['size']:6.2f}x", flush=True)

        total = sum(file.stat().st_size for file in files)
        sample = files[:: arguments.every]
        scale = total / sum(file.stat().st_size for file in sample)
        show(f"{len(files)} files", total)
        show("cubinet", listing["size"])
        show("zstd -19, each file", scale * sum(map(zstd_size, sample)))
        show(
            "fatbinary, each file",
            scale * sum(fatbinary_size(f, targets[f], folder) for f in sample),
        )
        for command in SOLID:
            show(" ".join(command) + ", solid", solid_size(files, command))


if __name__ == "__main__":
    main()
