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
