"""The manual's Pod is valid, and its command works where it says that it will run."""

import os
import re
import shlex
import subprocess
import sys

import kubernetes_validate
import yaml
from machine import REPOSITORY

PAGE = (REPOSITORY / "docs/guides/fleet.md").read_text()
PODS = [yaml.safe_load(text) for text in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)]


def test_the_pods_match_kubernetes_schema():
    assert PODS
    for pod in PODS:
        kubernetes_validate.validate(pod, "1.37", strict=True)


def test_any_user_learns_and_replays_with_a_read_only_root_and_one_empty_dir(tmp_path):
    (container,) = PODS[0]["spec"]["containers"]
    (mount,) = container["volumeMounts"]
    # Any folder that exists will do for the mount. Nothing else can be written, not even /tmp.
    variables = [f"{each['name']}={each['value']}" for each in container["env"]]
    variables = [each.replace(mount["mountPath"], "/mnt") for each in variables]
    become = ["unshare", "--map-user=1000650000", "--map-group=0", "env", "-i"]
    variables.append("PATH=/usr/bin:/bin")
    work = "! touch /tmp/a 2>&- && cd $TRITON_CACHE_DIR && { [ -e a ] || id -u >a; } && cat a"
    run = (
        *become,
        *variables,
        os.environ["CUBINET"],
        "run",
        "/mnt/store",
        "--python",
        sys.executable,
    )
    script = f"""
        mount -t tmpfs -o mode=2777 none /mnt
        mount -o remount,bind,ro /
        ! mountpoint -q /tmp || mount -o remount,bind,ro /tmp
        {shlex.join([*run, "--learn", "/mnt/store", "--", "sh", "-c", work])}
        {shlex.join([*run, "--strict", "--", "sh", "-c", work])}"""
    words = "unshare", "--map-root-user", "--mount", "sh", "-ec", script
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "1000650000\n" * 2), done.stderr
    assert "warning" not in done.stderr
