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
    timeout-minutes: 45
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
          - windows
          - macos
          - sanitizers fuzz
          - threads
          - consumers
          - python
          - python-oldest
          - llama-cpp compress
          - lint
    steps:
      - &git
        name: Install git, so that the checkout is a repository
        run: |
          apt-get update && apt-get install -y --no-install-recommends ca-certificates git
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v6
      - run: scripts/test ${{ matrix.targets }}

  arm:
    runs-on: ubuntu-24.04-arm
    container: debian:12
    timeout-minutes: 30
    steps:
      - *git
      - uses: actions/checkout@v6
      - run: scripts/test highway native
      - name: Benchmark
        run: build-test/native/bench/lq-bench --json > benchmark-arm.json
      - uses: actions/upload-artifact@v7
        with:
          name: benchmark-arm
          path: benchmark-arm.json

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - name: Install the dependencies
        run: |
          brew install cmocka jansson libomp llvm meson pkgconf simde
          echo "CPATH=$(brew --prefix)/include" >> "$GITHUB_ENV"
      - name: Test with Apple's compiler
        run: |
          meson setup build -Dtests=enabled -Dtool=enabled -Dbench=disabled
          meson compile -C build
          meson test -C build --print-errorlogs --suite library --suite examples
          build/tools/lanequant info
      - name: Benchmark, which needs a compiler with OpenMP
        run: |
          openmp=$(brew --prefix libomp)
          CC=$(brew --prefix llvm)/bin/clang CFLAGS=-I$openmp/include LDFLAGS=-L$openmp/lib \
            meson setup build-bench -Dauto_features=disabled -Dbench=enabled
          meson compile -C build-bench
          build-bench/bench/lq-bench --json > benchmark-macos.json
      - uses: actions/upload-artifact@v7
        with:
          name: benchmark-macos
          path: benchmark-macos.json

  windows:
    runs-on: windows-2025
    timeout-minutes: 45
    defaults:
      run:
        shell: msys2 {0}
    steps:
      - run: git config --global core.autocrlf false
        shell: pwsh
      - uses: actions/checkout@v6
      - uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          pacboy: cmocka:p gcc:p meson:p pkgconf:p simde:p
      - name: Test
        run: |
          meson setup build -Dtests=enabled -Dbench=enabled
          meson test -C build --print-errorlogs
      - name: Benchmark
        run: build/bench/lq-bench --json > benchmark-windows.json
      - uses: actions/upload-artifact@v7
        with:
          name: benchmark-windows
          path: benchmark-windows.json
