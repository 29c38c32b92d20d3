"""https:// addresses."""

import functools
import http.server
import os
import ssl
import subprocess

import pytest
from network import Proxy, serving


@pytest.fixture
def files(tmp_path):
    return functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)


def test_a_certificate_is_checked(recorded, files, tmp_path):
    made = "-newkey rsa:2048 -nodes -keyout key -out ca -subj /CN=a"
    made += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", "req", "-x509", *made.split()], cwd=tmp_path, check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca", tmp_path / "key")
    with serving(files, tls) as host:
        address = f"https://{host}/r.cubinet"
        assert "not trusted" in recorded.online().run(["true"], archive=address, status=1).stderr
        done = recorded.in_folder("cat b", archive=address, env={"SSL_CERT_FILE": tmp_path / "ca"})
    assert (done.stdout, done.stderr) == ("two\n", "")


@pytest.mark.parametrize("fault", ["down", "silent", "slow", "cut", "flipped", "absent"])
def test_a_failing_server_does_not_stop_a_node_with_a_copy(recorder, recorded, files, fault):
    with serving(files) as host, Proxy(host) as proxy:
        address = f"http://{proxy.host}/r.cubinet"
        recorded.online().in_folder("true", archive=address)
        recorder.record_folder("echo new >b; seq 100000 | shuf >large")
        sound = recorder.archive.read_bytes()
        proxy.fault = fault
        if fault == "flipped":
            recorder.archive.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
        if fault == "absent":
            recorder.archive.unlink()
        done = recorded.in_folder("cat b", "--timeout=3", archive=address)
        assert done.stdout == "two\n" and "What was fetched before is used" in done.stderr

        proxy.fault = None
        recorder.archive.write_bytes(sound)
        assert recorded.in_folder("cat b", archive=address).stdout == "new\n"


def test_an_unsigned_file_does_not_replace_a_signed_copy(recorder, recorded, files):
    recorder.cubinet("keygen", "-o", "release")
    recorder.cubinet("sign", recorder.archive, "--key", "release.key")
    trust = "--trust", recorder.home / "release.pub"
    with serving(files) as host:
        address = f"http://{host}/r.cubinet"
        recorded.online().in_folder("true", *trust, archive=address)
        recorder.record_folder("echo forged >b")
        done = recorded.in_folder("cat b", *trust, archive=address)
    assert done.stdout == "two\n" and "is not signed" in done.stderr


@pytest.mark.parametrize("login", ["user:hunter22@", "hunter22@", "user:hunter22/more@"])
@pytest.mark.parametrize("name", ["r.cubinet", "absent"])
def test_no_password_or_signature_is_shown_or_kept(recorded, files, login, name):
    with serving(files) as host:
        address = f"http://{login}{host}/{name}?signature=hunter22"
        words = "--allow-cold", "--misses", "m.json"
        done = recorded.online().run(["true"], *words, archive=address)
    kept = [path.read_bytes() for path in recorded.home.rglob("*") if path.is_file()]
    assert "hunter22" not in done.stderr and b"hunter22" not in b"".join(kept)


def test_addresses_that_differ_in_their_path_or_query_share_no_copy(recorded, files, tmp_path):
    (tmp_path / "k@v1").symlink_to(".")
    with serving(files) as host:
        address = f"http://{host}/k@v1/r.cubinet"
        for query in "?model=a", "?X-Amz-Signature=1":
            recorded.online().run(["true"], archive=address + query)
    for query in "?model=a", "?X-Amz-Signature=2":
        assert f"skipped {address}: " in recorded.run(["true"], archive=address + query).stderr
    recorded.run(["true"], archive=address + "?model=b", status=1)


def test_a_copy_outlasts_the_size_limit_and_a_successor_that_does_not_fit(
    recorder, recorded, files
):
    with serving(files) as host:
        address = f"http://{host}/r.cubinet"
        recorded.online().run(["true"], archive=address, env={"CUBINET_CACHE_SIZE": "1"})
        gpu = {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}
        recorder.record_folder("echo new >b", env=gpu)
        done = recorded.in_folder("cat b", archive=address)
    assert done.stdout == "two\n" and "has been replaced" in done.stderr


def test_a_misplaced_address_is_not_repeated(server):
    address = "https://user:hunter22@kernels.invalid/r.cubinet"
    for words in ["ls", address], ["run", " " + address, "--", "true"]:
        assert "hunter22" not in server.cubinet(*words, status=2).stderr


def test_plain_http_is_only_for_loopback(recorded):
    class Redirect(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302)
            self.send_header("Location", "http://kernels.invalid/r.cubinet")
            self.end_headers()

    with serving(Redirect) as host:
        for address in f"http://{host}/r.cubinet", "http://kernels.invalid/r.cubinet":
            refusal = recorded.online().run(["true"], archive=address, status=1).stderr
            assert "only for loopback" in refusal


def test_a_python_without_the_libraries_names_the_fix(recorded):
    refusal = recorded.run(["true"], archive="http://127.0.0.1/r.cubinet", status=1).stderr
    assert "cubinet[fleet]" in refusal
