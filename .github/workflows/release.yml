name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/check.yml

  wheel:
    runs-on: ubuntu-24.04
    container: debian:12 # the aarch64 wheel needs two of Debian's packages
    strategy:
      matrix:
        cpu: [x86_64, aarch64]
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ci/release wheel ${{ matrix.cpu }}
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.cpu }}
          path: build/release/wheel

  shard:
    needs: wheel
    runs-on: ubuntu-24.04
    container: nvidia/cuda:${{ matrix.cuda }}-devel-ubuntu24.04
    strategy:
      matrix:
        cuda: ["12.9.1", "13.0.2"]
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: wheel-x86_64
          path: build/release/wheel
      - run: ci/release shard ${{ matrix.shard }}/2
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.cuda }}-${{ matrix.shard }}
          path: build/release/shards

  finish:
    needs: [check, shard]
    runs-on: ubuntu-24.04
    container: nvidia/cuda:${{ matrix.cuda }}-devel-ubuntu24.04
    strategy:
      matrix:
        cuda: ["12.9.1", "13.0.2"]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/download-artifact@v4
        with:
          pattern: wheel-*
          merge-multiple: true
          path: build/release/wheel
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-${{ matrix.cuda }}-*
          merge-multiple: true
          path: build/release/shards
      - run: ci/release finish
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.cuda }}
          path: dist

  source:
    needs: finish
    runs-on: ubuntu-24.04 # with no toolkit, so its lane is that of NVIDIA's wheels
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: wheel-x86_64
          path: build/release/wheel
      - uses: actions/download-artifact@v4
        with:
          name: dist-13.0.2
          path: dist
      - run: ci/release source
