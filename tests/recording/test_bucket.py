"""s3:// addresses, against SeaweedFS."""

import contextlib
import json
import os
import platform
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import storage_servers
from forging import digest, encode, recording
from machine import Machine, shell
from network import Proxy
from obstore.store import S3Store

COMPILE = shell("cd $TRITON_CACHE_DIR; for k in a b; do [ -e $k ] || echo $k $$ >$k; done; ls")
LARGE = shell("seq 100000 | shuf >$TRITON_CACHE_DIR/large")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with storage_servers.s3(tmp_path_factory.mktemp("s3")) as started:
        yield started


class Fleet:
    def __init__(self, s3, folder):
        self.folder, self.variables = folder, dict(s3.variables)
        self.address = f"s3://{storage_servers.BUCKET}/{folder.name}"
        self.store = S3Store.from_url(
            self.address,
            endpoint=self.variables["AWS_ENDPOINT_URL"],
            access_key_id=self.variables["AWS_ACCESS_KEY_ID"],
            secret_access_key=self.variables["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True},
        )

    def node(self, name):
        return Machine(self.folder / str(name)).online(self.variables)

    def learn(self, node, command, *words, **options):
        words = "--learn", self.address, *words
        return node.run(command, *words, archive=self.address, **options)

    def names(self):
        return [each["path"] for each in self.store.list().collect()]


@pytest.fixture
def fleet(s3, tmp_path):
    return Fleet(s3, tmp_path)


@pytest.fixture
def proxy(s3, fleet):
    with Proxy(f"127.0.0.1:{s3.port}") as started:
        fleet.variables["AWS_ENDPOINT_URL"] = f"http://{started.host}"
        yield started


def test_sixteen_nodes_start_on_an_empty_store_and_the_next_compiles_nothing(fleet):
    with ThreadPoolExecutor(16) as pool:
        runs = list(
            pool.map(lambda n: fleet.learn(fleet.node(n), COMPILE, "--timeout=300"), range(16))
        )
    assert all(run.stdout == "a\nb\n" and "cannot" not in run.stderr for run in runs)
    learned = fleet.names()
    done = fleet.learn(fleet.node(17), COMPILE, "--strict")
    assert (done.stdout, done.stderr, fleet.names()) == ("a\nb\n", "", learned)


def test_merging_signing_and_pushing_serves_nodes_that_trust_only_that(fleet):
    operator, node = fleet.node("operator"), fleet.node("node")
    fleet.learn(fleet.node("first"), COMPILE)
    operator.cubinet("keygen", "-o", "release")
    trust = "--trust", operator.home / "release.pub"
    assert "no part" in node.run(COMPILE, *trust, archive=fleet.address, status=1).stderr
    operator.cubinet("merge", fleet.address, "-o", "fleet.cubinet", "--key", "release.key")
    pushed = operator.json("push", "fleet.cubinet", fleet.address)["address"]
    for address in fleet.address, pushed:
        assert node.run(COMPILE, *trust, "--strict", archive=address).stderr == ""


def test_only_what_fits_is_fetched(fleet):
    other = fleet.node("other")
    other.env |= {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}
    fleet.learn(other, LARGE)
    other.record(LARGE)
    other.cubinet("push", other.archive, fleet.address)
    fleet.learn(fleet.node("first"), COMPILE)
    node = fleet.node("node")
    assert node.run(COMPILE, archive=fleet.address).stderr == ""
    assert len(list(node.caches.rglob("*.cubinet"))) == 1 and len(fleet.names()) == 3


def test_a_listing_of_several_pages_is_read_to_its_end(fleet):
    requirements = [("processor", platform.machine(), "")]
    folder = "CACHE-" + digest(encode(requirements)).hex()[:16]

    def add(number):
        entry = 0, "file", "name", [], "", [(f"f{number}", [0], False, False, 1)]
        data = recording(("folder", "CACHE", requirements, []), [entry], [(0, 0, 1, "")], b"x")
        fleet.store.put(f"{folder}/{data[16:32].hex()}.cubinet", data)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(2100)))
    few_files = ["prlimit", "--nofile=256"]
    done = fleet.node("node").in_folder(
        "ls | wc -l", "--timeout=300", archive=fleet.address, prefix=few_files
    )
    assert (done.stdout, done.stderr) == ("2100\n", "")


@pytest.mark.parametrize("fault", ["down", "silent", "slow", "cut"])
def test_a_failing_server_does_not_stop_a_node_with_a_copy(fleet, proxy, fault):
    node = fleet.node("node")
    fleet.learn(fleet.node("first"), COMPILE)
    node.run(COMPILE, archive=fleet.address)
    fleet.learn(fleet.node("second"), LARGE)
    proxy.fault = fault
    done = node.run(COMPILE, "--strict", "--timeout=4", archive=fleet.address)
    # The client may resume a download that was cut.
    assert done.stdout == "a\nb\n" or (fault, done.stdout) == ("cut", "a\nb\nlarge\n")
    assert ("What was fetched before is used" in done.stderr) == (done.stdout == "a\nb\n")


@pytest.mark.parametrize("damage", ["flipped", "swapped"])
def test_a_recording_that_does_not_match_its_name_is_not_used(fleet, damage):
    fleet.learn(fleet.node("first"), COMPILE)
    (first,) = fleet.names()
    fleet.learn(fleet.node("second"), LARGE)
    (second,) = set(fleet.names()) - {first}
    data = bytes(fleet.store.get(second).bytes())
    fleet.store.delete(second)
    if damage == "flipped":
        fleet.store.put(second, data[:-1] + bytes([data[-1] ^ 1]))
    else:
        fleet.store.put(f"{Path(second).parent}/{'0' * 32}.cubinet", data)
    done = fleet.node("node").run(COMPILE, "--strict", archive=fleet.address)
    assert done.stdout == "a\nb\n" and f"skipped {fleet.address}/triton-" in done.stderr


def test_a_denied_write_stops_nothing_and_is_made_up_for_later(fleet):
    node = fleet.node("node")
    done = fleet.learn(node, COMPILE, env={"AWS_ACCESS_KEY_ID": storage_servers.READER})
    assert done.stdout == "a\nb\n" and "access is denied" in done.stderr and not fleet.names()
    fleet.learn(node, COMPILE)
    fleet.node("next").run(COMPILE, "--strict", archive=fleet.address)


def test_a_kill_during_an_upload_leaves_nothing_and_loses_nothing(fleet, proxy):
    node, proxy.fault = fleet.node("node"), "stuck"
    words = "run", fleet.address, "--learn", fleet.address, "--", *LARGE
    with node.start(*words, start_new_session=True) as run:
        assert proxy.is_stuck.wait(120)
        for process in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(process)) == run.pid:
                    os.kill(int(process), signal.SIGKILL)
    assert not fleet.names()
    proxy.fault = None
    fleet.learn(node, ["true"])
    assert "large" in fleet.node("next").run(COMPILE, archive=fleet.address).stdout


def test_credentials_come_from_a_profile_and_reach_no_output(fleet):
    node, secret = fleet.node("node"), fleet.variables["AWS_SECRET_ACCESS_KEY"]
    wrong = {"AWS_SECRET_ACCESS_KEY": secret + "-not", "AWS_SESSION_TOKEN": secret + "-token"}
    output = fleet.learn(node, COMPILE, "--misses", "m.json", env=wrong).stderr
    assert (
        "access is denied" in json.loads((node.home / "m.json").read_text())["skipped"][0]["reason"]
    )
    output += fleet.learn(node, shell("env >$TRITON_CACHE_DIR/dump")).stderr
    assert (
        "it holds the value of" in output
        and secret not in output + (node.home / "m.json").read_text()
    )
    node.cubinet("merge", fleet.address, "-o", node.archive)
    assert sorted(node.extracted()) == ["triton/a", "triton/b"]

    user = fleet.node("user")
    names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
    settings = "".join(f"{name.lower()} = {user.env.pop(name)}\n" for name in names)
    user.write(".aws/credentials", f"[prod]\n{settings}")
    user.write(".aws/config", f"[profile prod]\nendpoint_url = {user.env.pop('AWS_ENDPOINT_URL')}")
    user.run(COMPILE, "--strict", archive=fleet.address, env={"AWS_PROFILE": "prod"})
