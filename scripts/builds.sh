# shellcheck shell=bash
# The builds that scripts/test and scripts/lint use. Each function installs the packages of one
# build and configures it. Sourced from the root of the checkout.

builds=$PWD/build-test

# configure NAME [MESON_ARGUMENT]...
configure() {
    scripts/install-packages meson ninja-build pkgconf libsimde-dev
    local again=
    [ ! -e "$builds/$1/build.ninja" ] || again=--reconfigure
    mkdir -p "$builds"
    meson setup $again "$builds/$1" "${@:2}" >"$builds/$1.log" 2>&1 ||
        { cat "$builds/$1.log" && return 1; }
}

install_for_this_machine() {
    scripts/install-packages gcc libc6-dev libcmocka-dev libjansson-dev python3-numpy python3-pytest "$@"
}

# Warnings are errors only in CI: a user's newer compiler may have more of them.
configure_native() {
    install_for_this_machine
    configure native -Dtests=enabled -Dtool=enabled ${CI:+-Dwerror=true}
}

# The tests' own compiler script stands in for gcc. The command is there to run operators.
configure_emulated_x86() {
    install_for_this_machine
    CC=$PWD/tests/emulated-x86/cc configure emulated-x86 -Dtests=enabled -Dtool=enabled \
        -Dbench=disabled ${CI:+-Dwerror=true}
}

install_peers() {
    scripts/install-packages g++ libhwy-dev libopenblas0
    [ "$(uname -m)" != x86_64 ] || scripts/install-packages libxsmm-dev
}

# configure_with_clang NAME [MESON_ARGUMENT]...
configure_with_clang() {
    install_for_this_machine clang-19 libclang-rt-19-dev libomp-19-dev llvm-19
    CC=clang-19 CXX=clang++-19 configure "$@" -Dtests=enabled -Dwerror=true
}

configure_clang() { configure_with_clang clang -Dtool=enabled -Dbench=enabled; }

sanitizer_options=(-Doptimization=1 -Ddefault_library=static -Db_lundef=false -Dbench=disabled)

# One build serves the tests and the fuzzers.
configure_sanitizers() {
    configure_with_clang sanitizers "${sanitizer_options[@]}" -Db_sanitize=address,undefined \
        -Dtool=enabled -Dfuzz=true -Dc_args="-gline-tables-only -fno-sanitize-recover=all \
        -fsanitize=fuzzer-no-link -fsanitize-coverage-allowlist=$PWD/tests/fuzz/coverage.txt"
}

configure_threads() {
    configure_with_clang threads "${sanitizer_options[@]}" -Db_sanitize=thread -Dtool=disabled \
        -Dc_args=-gline-tables-only
}

# configure_cross ARCH. For aarch64 it includes the command, to run operators on NEON.
configure_cross() {
    local prefix=$builds/$1-dependencies tool=disabled debian_arch=${1/aarch64/arm64}
    scripts/install-packages "gcc-$1-linux-gnu" "libc6-dev-$debian_arch-cross" qemu-user cmake \
        ninja-build xz-utils
    tests/cross/build-dependency "$1" "$prefix" cmocka
    if [ "$1" = aarch64 ]; then
        tests/cross/build-dependency "$1" "$prefix" jansson
        tool=enabled
    fi
    export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig
    configure "$1" --cross-file "tests/cross/$1.ini" -Dwerror=true -Dtests=enabled -Dtool=$tool \
        -Dbench=disabled
}
