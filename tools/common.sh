# shellcheck shell=bash
# Sourced by the other tools. It moves to the top of the tree.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# build FOLDER [CMAKE_OPTION...]
build() {
	cmake -S . -B "$@" --log-level=WARNING
	cmake --build "$1" --parallel "$(nproc)"
}

# One cheap build for the unit tests and the fuzz targets. clang's warnings are tools/lint's to judge.
build_sanitized() {
	# CMake forgets all other options when the compiler changes.
	grep -qs 'CMAKE_C_COMPILER:.*clang' build-sanitized/CMakeCache.txt || rm -rf build-sanitized
	# ASan's checks compile faster as calls.
	local flags=(-O1 -gline-tables-only -fsanitize=fuzzer-no-link -fsanitize-address-outline-instrumentation)
	CC=clang build build-sanitized -DCTPROF_TESTS=ON -DCTPROF_SANITIZE=ON -DCMAKE_BUILD_TYPE=None \
		-DCMAKE_C_FLAGS="${flags[*]}" -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld
}

# The fuzzers' choices depend on addresses, and before clang 17, ASan fails with some of them.
without_aslr() {
	if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}
