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
      - run: ci/${{ matrix.script }}
