import pytest

pytest.register_assert_rewrite("harness")

from harness import Project, kernel  # noqa: E402


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """A built project that tests only read: 2 kernels, 3 variants, 3 targets."""
    project = Project(tmp_path_factory.mktemp("sample"))
    project.write(
        "scale.cu",
        """template <int K> __global__ void scale(int* p) { p[threadIdx.x] *= K; }
extern "C" __global__ void fill(char* p, long long n, char value) { p[n] = value; }
""",
    )
    project.manifest(
        kernel(constants={"shared_memory": "{k} * 40 * 1024"}),
        {"name": "fill", "implementation": "plain", "source": "scale.cu", "entry": "fill"},
        targets=["sm_90a", "sm_100a", "compute_80"],
    )
    project.build("--lock", "out.lock")
    return project
