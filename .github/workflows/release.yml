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
    container: debian:12 # its glibc and libstdc++ set the wheel's manylinux tag
    steps:
      - uses: actions/checkout@v4
      - run: ci/release wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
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
          name: wheel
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
      - uses: actions/download-artifact@v4
        with:
          name: wheel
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
