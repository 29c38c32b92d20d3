"""A manifest's build from a warm remote cache, beside a cold build.

Each build has an empty local cache, and each sccache a new server. The storage is S3 on loopback,
so sccache, SeaweedFS's `weed` and curl must be on PATH. Other arguments go to `cubinet build`.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import REPOSITORY, measure, parser

sys.path.append(str(REPOSITORY / "tests/support"))

from storage_servers import Sccache, s3


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def through_sccache(
    build: list[str | Path], variables: dict[str, str], folder: Path
) -> tuple[float, float, list[int]]:
    """Wall and CPU seconds, and hits and misses. The server is a child, so that its work counts."""
    own = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    before = children_cpu()
    with Sccache(own | variables) as sccache:
        foreground = {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
        server = subprocess.Popen(["sccache"], env=sccache.variables | foreground)
        while not sccache.socket.exists():
            if server.poll() is not None:
                raise SystemExit("sccache's server did not start")
            time.sleep(0.1)
        settings = [f"{name}={value}" for name, value in sccache.variables.items()]
        wall = measure(["env", *settings, *build, "--launcher=sccache"], folder).wall
        counts = sccache.hits_and_misses()
    server.wait()
    return wall, children_cpu() - before, counts


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--manifest", type=Path, default=REPOSITORY / "manifest/kernels.json")
    arguments, rest = options.parse_known_args()

    def build(name: str) -> list[str | Path]:
        outputs = "-o", f"{name}.cubinet", f"--cache-dir={name}"
        return [arguments.cubinet, "build", arguments.manifest.resolve(), *outputs, *rest]

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "s3").mkdir()
        cold = measure(build("cold"), folder)
        print(cold.output.splitlines()[-1])
        print("build                wall s    CPU s  less CPU   hits  misses")
        print(f"{'cold, no sccache':18} {cold.wall:8.1f} {cold.cpu:8.1f}", flush=True)
        with s3(folder / "s3") as storage:
            for name in "filling", "warm":
                wall, cpu, (hits, misses) = through_sccache(build(name), storage.variables, folder)
                print(
                    f"{name + ' storage':18} {wall:8.1f} {cpu:8.1f} {cold.cpu / cpu:8.1f}x"
                    f" {hits:6} {misses:7}",
                    flush=True,
                )
        if len({path.read_bytes() for path in folder.glob("*.cubinet")}) != 1:
            raise SystemExit("the archives differ")


if __name__ == "__main__":
    main()
