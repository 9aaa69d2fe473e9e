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
    tests/cross/build-dependency "$prefix" cmocka Linux "$1-linux-gnu-gcc"
    if [ "$1" = aarch64 ]; then
        tests/cross/build-dependency "$prefix" jansson Linux "$1-linux-gnu-gcc"
        tool=enabled
    fi
    export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig
    configure "$1" --cross-file "tests/cross/$1.ini" -Dwerror=true -Dtests=enabled -Dtool=$tool \
        -Dbench=disabled
}

# These compilers don't search /usr/include, and must see nothing from there but SIMDe.
simde_alone() {
    mkdir -p "$builds/simde-alone"
    ln -sfn /usr/include/simde "$builds/simde-alone/simde"
    echo "-isystem$builds/simde-alone"
}

configure_windows() {
    local prefix=$builds/windows-dependencies compiler=x86_64-w64-mingw32-gcc runtime
    scripts/install-packages gcc-mingw-w64-x86-64-win32 wine wine64 cmake ninja-build xz-utils
    tests/cross/build-dependency "$prefix" cmocka Windows $compiler
    runtime=$(dirname "$($compiler -print-libgcc-file-name)")
    export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig WINEPREFIX=$builds/wine WINEDEBUG=-all
    export WINEPATH="$prefix/bin;/usr/x86_64-w64-mingw32/lib;$runtime"
    # Wine's server would leave whenever no program is running, and fail one that starts just then.
    mkdir -p "$WINEPREFIX"
    wineserver --persistent >/dev/null 2>&1 || true # An interrupted run may have left one.
    trap 'wineserver --kill || true' EXIT
    configure windows --cross-file tests/cross/windows.ini -Dwerror=true -Dtests=enabled \
        -Dtool=disabled -Dbench=enabled -Dc_args="$(simde_alone)"
}

# Zig has macOS's headers and a linker for it. Debian's Meson is too old to know that linker.
configure_macos() {
    local prefix=$builds/macos-dependencies venv=$builds/macos-tools name
    scripts/install-packages python3-venv cmake ninja-build xz-utils
    [ -x "$venv/bin/pip" ] || /usr/bin/python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --no-compile 'meson~=1.13.1' 'ziglang~=0.17.1'
    ZIG=$(echo "$venv"/lib/python*/site-packages/ziglang/zig)
    export ZIG ZIG_GLOBAL_CACHE_DIR=$venv/cache PATH=$venv/bin:$PWD/tests/cross/zig:$PATH
    for name in cmocka jansson; do
        tests/cross/build-dependency "$prefix" $name Darwin aarch64-macos-cc \
            -DCMAKE_INSTALL_NAME_TOOL=true
    done
    export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig
    configure macos --cross-file tests/cross/macos.ini -Dwerror=true -Dtests=enabled \
        -Dtool=enabled -Dbench=disabled -Dc_args="$(simde_alone)"
}
