"""What a kernel shares with others in its source, and what becomes of that in an artifact."""

import subprocess

import pytest
from harness import NVCC, SCALE, kernel, sections

VIRTUAL = """struct Base { __device__ virtual int f() = 0; };
struct Derived : Base { __device__ int f() override { return 7; } };
__global__ void make(Base** b) { *b = new Derived; }
"""
CALLEES = """using F = int (*)(int);
__device__ int one(int x) { return x + 1; }
__device__ int two(int x) { return x * 2; }
"""


TOTAL = """__device__ int total;
template <int K> __global__ void add() { total += K; }
__global__ void get(int* p) { *p = total; }
"""


def entries(project, source, *names, **keys):
    project.write("k.cu", source)
    project.manifest(*({"name": name, "source": "k.cu", "entry": name} | keys for name in names))


def totals(project, **keys):
    project.write("k.cu", TOTAL)
    common = {"source": "k.cu", "module": "sums", "matrix": {"k": [1, 2]}}
    project.manifest(
        common | {"name": "add", "entry": "add<{k}>"},
        common | {"name": "get", "entry": "get"} | keys,
    )


@pytest.mark.parametrize("profile", ["release", "debug"])
@pytest.mark.parametrize(
    "source",
    [
        VIRTUAL + "__global__ void use(Base** b, int* p) { *p = (*b)->f(); }",
        CALLEES + "__global__ void use(F f, int* p) { *p = f(*p); }",
        CALLEES
        + """__device__ F slot = one;
        __global__ void set() { slot = two; }
        __global__ void use(int* p) { *p = slot(*p); }""",
        CALLEES
        + """__device__ F for_the_host = two;
        __global__ void use(F f, int* p) { *p = (*p ? f : one)(*p); }""",
    ],
    ids=["virtual", "argument", "variable", "either"],
)
def test_a_call_into_another_module_is_refused(project, source, profile):
    entries(project, source, "use")
    message = project.refused("--profile", profile)
    assert "use failed" in message and "module of its own" in message


@pytest.mark.parametrize("beside", ["", VIRTUAL], ids=["alone", "beside another"])
def test_a_kernel_keeps_the_functions_of_its_own_table(project, beside):
    table = "__device__ F table[] = {one, two}; __global__ void use(int* p) { *p = table[*p](*p); }"
    entries(project, beside + CALLEES + table, "use")
    project.build()
    [artifact] = project.extracted()
    assert b"_Z3onei" in artifact["code"] and b"_Z3twoi" in artifact["code"]


SHARING = """namespace sums { __device__ int total; }
__device__ int table[4] = {1, 2, 3, 4};
__device__ int calls;
__global__ void add(int* p) { WRITE; ++calls; }
__global__ void get(int* p) { *p = sums::total + table[*p]; }"""


@pytest.mark.parametrize("write", ["atomicAdd(&sums::total, table[*p])", "sums::total = table[*p]"])
def test_a_variable_that_one_entry_writes_and_another_uses_is_refused(project, write):
    entries(project, SHARING.replace("WRITE", write), "add", "get")
    for _ in ("cold", "warm"):
        [fault] = [line for line in project.refused().splitlines() if "own copy" in line]
        assert "'add', 'get' use the variable sums::total" in fault and "`module`" in fault
    project.manifest(
        *({"name": n, "source": "k.cu", "entry": n, "module": n} for n in ("add", "get"))
    )
    assert "own copy" not in project.run("build", "m.json", "-o", project.archive).stderr


def test_a_variable_whose_address_gets_away_is_warned_of(project):
    entries(project, SHARING.replace("WRITE", "*(int**)p = table"), "add", "get")
    log = project.run("build", "m.json", "-o", project.archive).stderr
    assert "warning: the kernels 'add', 'get' use the variable table" in log


@pytest.mark.parametrize(("flags", "profile"), [(["-lineinfo"], "release"), ([], "debug")])
def test_host_code_brings_no_other_kernel_along(project, flags, profile):
    project.write(
        "scale.cu",
        """template <int K> __device__ int times(int x) { return x * K; }
template <int K> __global__ void scale(int* p) { *p = times<K>(*p); }
void launch(int* p) { scale<2><<<1, 1>>>(p); scale<77><<<1, 1>>>(p); }""",
    )
    project.manifest(kernel([2]), flags=flags)
    project.build("--profile", profile)
    [artifact] = project.extracted()
    assert b".text._Z5scaleILi2E" in artifact["code"] and b".debug_line" in artifact["code"]
    assert b"ILi77E" not in artifact["code"]


@pytest.mark.parametrize(("alignment", "runs"), [("128", 1), ("K == 2 ? 16 : 128", 3)])
def test_dynamic_shared_memory_is_batched_if_all_align_it_alike(project, alignment, runs):
    nvcc = project.wrap_nvcc()
    body = f"extern __shared__ __align__({alignment}) int e[]; *p = e[*p];"
    project.write("scale.cu", SCALE.replace("{", "{" + body))
    project.manifest(targets=["compute_90"])
    project.build()
    assert nvcc.runs("ptx") == runs
    first, second = (b".extern .shared .align 128" in a["code"] for a in project.extracted())
    assert (first, second) == (runs == 1, True)


@pytest.mark.parametrize("profile", ["release", "debug"])
def test_a_module_has_the_code_that_nvcc_gives_its_kernels_together(project, profile):
    use = "__global__ void use(Base** b, int* p) { *p = (*b)->f(); }"
    entries(project, VIRTUAL + use, "make", "use", module="objects")
    assert project.build("--profile", profile)["compiled"] == 2
    make, use = project.extracted()
    assert make["code"] == use["code"] and b"_ZN7Derived1fEv" in use["code"]
    assert (use["module"], use["argument_types"]) == ("objects", ["Base**", "int*"])
    if profile == "release":
        subprocess.run([NVCC, "-cubin", "-arch=sm_90", "k.cu"], cwd=project.root, check=True)
        plain = sections((project.root / "k.cubin").read_bytes())
        for name in f".text.{make['symbol']}", f".text.{use['symbol']}":
            assert sections(use["code"])[name] == plain[name]


def test_a_module_is_whole_in_every_verb(project):
    def held(archive):
        return [(a["kernel"], a["params"]["k"]) for a in project.artifacts(archive)]

    totals(project)
    assert [miss["entry"] for miss in project.misses()] == ["add<1>", "get", "add<2>", "get"]
    assert "warning" not in project.run("build", "m.json", "-o", project.archive).stderr
    assert project.build()["cached"] == 4
    assert (
        "addILi2"
        in project.run("dump", "m.json", "--kernel=get", "--param=k=2", "--show=ptx").stdout
    )
    project.write("usage", "used\tset\tget\t\tk=2\n")
    project.run("filter", project.archive, "--usage", "usage", "-o", "filtered")
    assert held("filtered") == [("add", 2), ("get", 2)]
    project.write("usage", "missed\tset\tadd\t\tk=5\n")
    project.run("build", "m.json", "--usage", "usage", "-o", "tailored")
    assert held("tailored") == [("add", 5), ("get", 5)]
    for shard in 1, 2:
        project.run("build", "m.json", f"--shard={shard}/2", "-o", f"shard{shard}")
    project.run("merge", "shard1", "shard2", "-o", "merged")
    assert (project.root / "merged").read_bytes() == project.archive.read_bytes()


def test_the_entries_of_a_module_are_stale_together(project):
    totals(project)
    before = project.lock().splitlines()[2:]
    totals(project, constants={"n": 1})
    assert len(before) == 2 and set(before).isdisjoint(project.lock().splitlines())


@pytest.mark.parametrize(
    ("keys", "what"),
    [
        ({"source": "scale.cu"}, "`source`"),
        ({"matrix": {"k": [1]}}, "`matrix`"),
        ({"targets": ">=90"}, "`targets`"),
        ({"defines": {"A": 1}}, "folders, macros"),
    ],
)
def test_entries_that_cannot_be_one_compile_are_refused(project, keys, what):
    totals(project, **keys)
    assert f"'add' is in this module too, so both need the same {what}" in project.refused()
