"""oci:// addresses, against the distribution's own registry."""

import base64
import hashlib
import http.server
import io
import json
import subprocess
import tarfile
import time
import urllib.parse
import urllib.request

import pytest
import storage_servers
from network import Proxy, serving

LOGIN = base64.b64encode(b"pusher:loopback-only").decode()
PASSWORDS = "pusher:$2y$04$Jh59jaYW4liIIoUHVTw44OBMZk8O9cTsWTrcwijexT9nJrI3lw/3e"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


@pytest.fixture
def registry(tmp_path):
    (tmp_path / "registry").mkdir()
    with storage_servers.registry(tmp_path / "registry") as started:
        yield f"127.0.0.1:{started.port}"


def get(host, path):
    request = urllib.request.Request(
        f"http://{host}/v2/team/kernels/{path}", None, {"Accept": MANIFEST}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


def sha256(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def test_what_is_pushed_runs_by_tag_and_by_digest_and_is_an_image(recorder, recorded, registry):
    address = f"oci://{registry}/team/kernels"
    push = "push", recorder.archive, address + ":qwen"
    printed = recorder.online().cubinet(*push).stdout.splitlines()[-1]
    manifest = get(registry, "manifests/qwen")
    assert printed == recorder.json(*push)["pinned"] == f"{address}@{sha256(manifest)}"
    for reference in ":qwen", "@" + sha256(manifest):
        done = recorded.online().in_folder("cat b", "--strict", archive=address + reference)
        assert (done.stdout, done.stderr) == ("two\n", "")

    # What a container runtime does to mount a volume.
    described = json.loads(manifest)
    layer = get(registry, "blobs/" + described["layers"][0]["digest"])
    settings = json.loads(get(registry, "blobs/" + described["config"]["digest"]))
    assert (settings["os"], settings["rootfs"]["diff_ids"]) == ("linux", [sha256(layer)])
    with tarfile.open(fileobj=io.BytesIO(layer)) as files:
        (member,) = files.getmembers()
        assert member.mode == 0o644
        recorded.write("volume/other", "").with_name(member.name).write_bytes(
            files.extractfile(member).read()
        )
    assert recorded.in_folder("cat b", archive="volume").stdout == "two\n"


def test_a_moved_tag_is_followed_unless_its_layer_is_wrong(recorder, recorded, registry, tmp_path):
    address = f"oci://{registry}/team/kernels:qwen"
    for text in "two", "new", "bad":
        recorder.record_folder(f"echo {text} >b; seq 100000 | shuf >large")
        recorder.online().cubinet("push", recorder.archive, address)
        if text != "bad":
            assert recorded.online().in_folder("cat b", archive=address).stdout == text + "\n"
    digest = json.loads(get(registry, "manifests/qwen"))["layers"][0]["digest"][7:]
    (stored,) = tmp_path.glob(f"registry/**/blobs/sha256/*/{digest}/data")
    stored.write_bytes(stored.read_bytes()[:-1] + b"!")  # in the padding of the tar file
    done = recorded.in_folder("cat b", archive=address)
    assert done.stdout == "new\n" and "does not match its digest" in done.stderr


@pytest.mark.parametrize("fault", ["down", "silent", "cut"])
def test_a_failing_registry_does_not_stop_a_node_with_a_copy(recorder, recorded, registry, fault):
    with Proxy(registry) as proxy:
        address = f"oci://{proxy.host}/kernels:qwen"
        recorder.online().cubinet("push", recorder.archive, address)
        recorded.online().in_folder("true", archive=address)
        recorder.record_folder("echo new >b; seq 100000 | shuf >large")
        recorder.cubinet("push", recorder.archive, address)
        proxy.fault = fault
        done = recorded.in_folder("cat b", "--timeout=3", archive=address)
    assert done.stdout == "two\n" and "What was fetched before is used" in done.stderr


def token_server(folder):
    """Grants what is asked for to the pusher, and nothing to others."""
    made = "-newkey rsa:2048 -nodes -keyout key.pem -out token.pem -subj /CN=tokens"
    subprocess.run(
        ["openssl", "req", "-x509", *made.split()], cwd=folder, check=True, capture_output=True
    )
    certificate = "".join((folder / "token.pem").read_text().splitlines()[1:-1])

    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    class Tokens(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            scope = urllib.parse.parse_qs(self.path.partition("?")[2])["scope"][0]
            kind, name, actions = scope.split(":")
            access = [{"type": kind, "name": name, "actions": actions.split(",")}]
            claims = {"iss": "tokens", "aud": "registry", "exp": int(time.time()) + 600}
            claims["access"] = access if self.headers["Authorization"] == f"Basic {LOGIN}" else []
            header = {"alg": "RS256", "x5c": [certificate]}
            text = b".".join(encoded(json.dumps(each).encode()) for each in (header, claims))
            sign = "openssl", "dgst", "-sha256", "-sign", folder / "key.pem"
            token = text + b"." + encoded(subprocess.check_output(sign, input=text))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"token": token.decode()}).encode())

    return serving(Tokens)


@pytest.mark.parametrize("method", ["htpasswd", "token"])
def test_dockers_credentials_are_used(recorder, recorded, tmp_path, method):
    (tmp_path / "passwords").write_text(PASSWORDS)
    with token_server(tmp_path) as tokens:
        settings = {"realm": f"http://{tokens}/", "path": str(tmp_path / "passwords")}
        settings |= {"service": "registry", "issuer": "tokens"}
        settings |= {"rootcertbundle": str(tmp_path / "token.pem")}
        with storage_servers.registry(tmp_path, {method: settings}) as started:
            host = f"127.0.0.1:{started.port}"
            push = "push", recorder.archive, f"oci://{host}/kernels:qwen"
            assert "access is denied" in recorder.online().cubinet(*push, status=1).stderr
            logins = json.dumps({"auths": {host: {"auth": LOGIN}}})
            recorder.write(".docker/config.json", logins)
            recorder.cubinet(*push)
            recorded.online().env["DOCKER_CONFIG"] = recorded.write(
                "own/config.json", logins
            ).parent
            recorded.write(".docker/config.json", logins.replace(LOGIN, "eDp5"))
            assert recorded.in_folder("cat b", archive=push[2] + "/").stdout == "two\n"
