"""Times `cubinet run` until its command starts, on a store of many recordings that all fit.

The store is a folder, and then a prefix in SeaweedFS on loopback. It needs `cubinet[fleet]`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from obstore.store import S3Store

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
import storage_servers  # noqa: E402

CUBINET = [sys.executable, "-m", "cubinet"]


def fill(command: str, store: Path, count: int) -> None:
    """One run learns, which names the folder. The others are recorded, which is quicker."""
    script = ["--folder", "CACHE", "--", "sh", "-c", "seq $0 $(($0 + 2000)) >$CACHE/$0"]
    subprocess.run(
        [command, "run", store, "--learn", store, *script, "0"], check=True, capture_output=True
    )
    (folder,) = store.iterdir()

    def add(number: int) -> None:
        file = store / f"{number}.new"
        subprocess.run(
            [command, "record", "-o", file, *script, str(number)], check=True, capture_output=True
        )
        file.rename(folder / f"{file.read_bytes()[16:32].hex()}.cubinet")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(add, range(1, count)))


def report(name: str, source: str, variables: dict[str, str]) -> None:
    times = []
    with tempfile.TemporaryDirectory() as cache:
        words = [*CUBINET, "run", source, "--cache-dir", cache, "--timeout=600", "--"]
        for _ in range(10):
            began = time.time()
            started = subprocess.check_output(
                [*words, "date", "+%s.%N"], env=os.environ | variables
            )
            times.append(float(started) - began)
    print(f"| {name} | {times[0]:.2f} s | {statistics.median(times[1:]):.2f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the program itself, such as build/bin/cubinet")
    parser.add_argument("store", type=Path, help="a folder, which is filled if it does not exist")
    parser.add_argument("--recordings", type=int, default=10_000)
    given = parser.parse_args()
    if not given.store.exists():
        fill(given.command, given.store, given.recordings)
    print("| Store | With an empty cache | With nothing new |")
    report("A folder", str(given.store), {})
    with tempfile.TemporaryDirectory() as folder, storage_servers.s3(Path(folder)) as s3:
        address = f"s3://{storage_servers.BUCKET}/prod"
        os.environ.update(s3.variables)
        bucket = S3Store.from_url(address, client_options={"allow_http": True})
        with ThreadPoolExecutor(8) as pool:
            files = given.store.glob("*/*.cubinet")
            list(pool.map(lambda file: bucket.put(f"{file.parent.name}/{file.name}", file), files))
        report("SeaweedFS", address, s3.variables)


if __name__ == "__main__":
    main()
