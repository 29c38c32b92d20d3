name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  recordings:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        packages: [vllm, sglang, jits]
    steps:
      - uses: actions/checkout@v4
      # A server with its CUDA libraries does not fit beside the image's other tools.
      - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: ci/nightly ${{ matrix.packages }}
