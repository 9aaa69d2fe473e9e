name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  x86-64:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        targets: # those on one line share a build
          - highway native haswell nehalem haswell-no-xsave dhyana
          - emulated-x86
          - clang
          - aarch64 neoverse-n1 cortex-a53
          - riscv64
          - s390x
          - mingw
          - sanitizers fuzz
          - threads
          - consumers
          - python
          - llama-cpp
          - lint
    steps:
      - &git
        name: Install git, so that the checkout is a repository
        run: |
          apt-get update && apt-get install -y --no-install-recommends ca-certificates git
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
      - run: scripts/test ${{ matrix.targets }}

  arm:
    runs-on: ubuntu-24.04-arm
    container: debian:12
    timeout-minutes: 30
    steps:
      - *git
      - uses: actions/checkout@v4
      - run: scripts/test highway native
      - name: Benchmark
        run: build-test/native/bench/lq-bench --json > benchmark-arm.json
      - uses: actions/upload-artifact@v4
        with:
          name: benchmark-arm
          path: benchmark-arm.json
