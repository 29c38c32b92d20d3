"""keygen, sign and --trust."""

import os
import shutil
import subprocess

import pytest

SELECT = "select", "--cc=9.0", "--driver=99.0"
STAND_IN = {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}


@pytest.fixture
def keys(project, sample):
    """The project gets a copy of the sample's archive, and two pairs of keys."""
    shutil.copy(sample.archive, project.archive)
    return {name: project.json("keygen", "-o", name)["key"] for name in ("old", "new")}


def sign(project, name, *words, **options):
    return project.json("sign", project.archive, "--key", f"{name}.key", *words, **options)


def test_keygen_keeps_the_secret_private_and_replaces_no_key(project, keys):
    secret = project.root / "old.key"
    assert keys["old"] != keys["new"] and keys["old"] in (project.root / "old.pub").read_text()
    assert secret.stat().st_mode & 0o777 == 0o600
    before = secret.read_text()
    assert "--force" in project.run("keygen", "-o", "old", status=2).stderr
    assert "is a secret key" in project.run("lock", "m.json", "-o", secret, status=2).stderr
    words = "sign", project.archive, "--key", secret, "-o", secret, "--force"
    assert "is an input" in project.run(*words, status=2).stderr
    assert secret.read_text() == before
    secret.chmod(0o644)
    project.run("keygen", "-o", "old", "--force")
    assert secret.read_text() != before and secret.stat().st_mode & 0o777 == 0o600


def test_signing_changes_no_artifact_and_is_reproducible(project, sample, keys):
    sign(project, "new", "-o", "copy.cubinet")
    assert project.archive.read_bytes() == sample.archive.read_bytes()
    project.run("sign", "copy.cubinet", "--key", "old.key")
    for name in "old", "new", "old":
        signers = sign(project, name)["signed_by"]
    assert signers == sorted(keys.values()) == project.json("ls", project.archive)["signed_by"]
    assert project.archive.read_bytes() == (project.root / "copy.cubinet").read_bytes()
    assert project.extracted() == project.extracted(sample.archive)
    project.run("verify", project.archive)


@pytest.mark.parametrize("verb", [("verify",), SELECT, ("load",)])
def test_trust_accepts_only_what_its_keys_signed(project, keys, verb):
    def check(*names, status):
        words = [f"--trust={name}.pub" for name in names]
        return project.run(*verb, project.archive, *words, status=status, env=STAND_IN).stderr

    assert "is not signed" in check("new", status=1)
    sign(project, "old")
    assert f"is signed by key {keys['old'][:8]}" in check("new", status=1)
    check("new", "old", status=0)
    assert "cannot read the trusted key absent.pub" in check("old", "absent", status=2)


def test_the_variable_binds_whatever_loads(project, keys):
    env = STAND_IN | {"CUBINET_TRUST": "new.pub:old.pub"}
    for verb in SELECT, ("load",), ("doctor",):
        done = project.run(*verb, project.archive, status=1, env=env)
        assert "CUBINET_TRUST accepts only keys" in done.stdout + done.stderr
    sign(project, "old")
    project.run("load", project.archive, env=env)


def test_a_lock_carries_its_keys(project, keys):
    trust = "--trust=old.pub", "--trust=new.pub"
    plain = project.built("--lock=built.lock", *trust)
    project.run("lock", "m.json", "-o", "alone.lock", *reversed(trust), *trust)
    assert (project.root / "built.lock").read_text() == (project.root / "alone.lock").read_text()
    words = *SELECT, project.archive, "--lock=alone.lock"
    assert "the lock accepts only" in project.run(*words, status=1).stderr
    verifying = "verify", project.archive, "--lock=alone.lock"
    assert "the lock accepts only" in project.run(*verifying, status=1).stderr
    sign(project, "new")
    project.run(*words)
    project.run(*verifying)
    assert plain != project.archive.read_bytes() == project.built("--key=new.key")
    assert "--lock" in project.refused("--trust=old.pub", status=2)
    assert "will now accept any" in project.run("lock", "m.json", "-o", "alone.lock").stderr


@pytest.mark.parametrize("verb", [("merge",), ("filter", "--kernel=fill")])
def test_repacking_says_that_it_drops_the_signature(project, keys, verb):
    words = *verb, project.archive, "-o", "repacked.cubinet"
    assert project.run(*words).stderr == ""
    sign(project, "old")
    assert f"the signature of {project.archive} is dropped" in project.run(*words).stderr
    assert "signed_by" not in project.json("ls", "repacked.cubinet")


def test_keys_are_read_as_editors_and_ci_systems_keep_them(project, keys):
    def saved(name):
        return "\ufeff" + (project.root / name).read_text().replace("\n", "\r\n\r\n")

    project.write("both.pub", saved("new.pub") + saved("old.pub"))
    project.write("saved.key", saved("old.key"))
    sign(project, "saved", "-o", "a.cubinet")
    secret = (project.root / "old.key").read_text().strip()
    project.run("sign", project.archive, "--key-env=SECRET", env={"SECRET": secret})
    assert project.archive.read_bytes() == (project.root / "a.cubinet").read_bytes()
    project.run("verify", project.archive, "--trust=both.pub")


def test_no_slip_puts_the_secret_in_a_log(project, keys):
    secret = (project.root / "old.key").read_text().strip()
    project.write("cut.key", secret[:-1])
    signing, verifying = ("sign", project.archive), ("verify", project.archive)
    for words, env, status, message in [
        ((*signing, "--key-env=SECRET"), {"SECRET": secret}, 0, "signed by"),
        ((*signing, "--key-env=SECRET"), {"SECRET": secret + "0"}, 2, "does not hold a secret"),
        ((*signing, "--key-env=SECRET"), {}, 2, "SECRET is not set"),
        ((*signing, "--key=cut.key"), {}, 2, "does not hold a secret"),
        ((*signing, "--key=old.pub"), {}, 2, "holds a public key"),
        ((*signing, "--key", secret), {}, 2, "an argument holds a secret"),
        ((*signing, "--key-env", secret), {}, 2, "an argument holds a secret"),
        ((*signing, secret), {}, 2, "an argument holds a secret"),
        (signing, {}, 2, "--key FILE or --key-env"),
        ((*verifying, "--trust=old.key"), {}, 2, "old.key holds a secret"),
        ((*SELECT, project.archive), {"CUBINET_TRUST": secret}, 2, "holds a secret"),
        (("sign", "old.key", "--key=old.key"), {}, 1, "not a cubinet archive"),
    ]:
        done = project.run(*words, env=env, status=status)
        log = done.stdout + done.stderr
        assert message in log and secret[-32:-16] not in log


def test_a_damaged_archive_is_not_signed(project, keys):
    damaged = project.archive.read_bytes()[:-1] + b"?"
    project.archive.write_bytes(damaged)
    refusal = project.run("sign", project.archive, "--key=old.key", status=1).stderr
    assert "was not signed" in refusal and project.archive.read_bytes() == damaged


def test_signatures_are_limited(project, keys):
    for name in "abc":
        project.run("keygen", "-o", name)
        sign(project, name)
    sign(project, "old")
    assert "the limit" in project.run("sign", project.archive, "--key=new.key", status=1).stderr
    project.run("verify", project.archive, "--trust=old.pub")


@pytest.mark.parametrize(
    "verb",
    [
        ("verify",),
        ("merge", "-o", "new"),
        ("filter", "--kernel=fill", "-o", "new"),
        ("extract", "-o", "new"),
    ],
)
def test_the_variable_binds_whatever_passes_code_on(project, keys, verb):
    env = {"CUBINET_TRUST": "old.pub"}
    assert "is not signed" in project.run(*verb, project.archive, status=1, env=env).stderr
    assert not (project.root / "new").exists()
    sign(project, "old", env=env)
    project.run(*verb, project.archive, env=env)


@pytest.mark.parametrize("value", ["", ":"])
def test_a_variable_that_names_no_key_is_refused(project, sample, value):
    for verb in SELECT, ("verify",):
        done = project.run(*verb, sample.archive, status=2, env={"CUBINET_TRUST": value})
        assert "CUBINET_TRUST is set, but names no key" in done.stderr


def test_a_privileged_program_refuses_the_variable_and_does_not_ignore_it(project, keys):
    """The C library hides variables from a set-user-ID program as this replacement does."""
    source = project.write("secure.c", "char* secure_getenv(const char* name) { return 0; }")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", f"{source}.so"], check=True)
    env = {"LD_PRELOAD": f"{source}.so"}
    project.run(*SELECT, project.archive, env=env)
    done = project.run(*SELECT, project.archive, env=env | {"CUBINET_TRUST": "old.pub"}, status=2)
    assert "set-user-ID" in done.stderr and done.stdout == ""
