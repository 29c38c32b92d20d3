name: Check

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        script: [lint, test]
    steps:
      - uses: actions/checkout@v4
      # The tests of full disks mount small ones in user namespaces, which Ubuntu forbids by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ci/${{ matrix.script }}

  # The scripts compile each target as one unit, which hides a file's missing #include.
  separate-files:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: ci/setup
      - run: |
          source ci/common.sh
          cmake --preset release -DCUBINET_NVCC="$(find_nvcc)"
          cmake --build --preset release

  frameworks:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        # The newest of each, and those that the plug-ins list as TESTED.
        framework:
          [vllm, vllm==0.26.0, vllm==0.35.0, vllm==0.36.0, sglang, sglang==0.5.23, sglang==1.0.1]
    steps:
      - uses: actions/checkout@v4
      # A framework with its CUDA libraries does not fit beside the image's other tools.
      - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: ci/frameworks ${{ matrix.framework }}
