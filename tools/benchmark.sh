# shellcheck shell=bash
# Sourced by the benchmarks. It moves to a scratch folder. CTPROF names another binary than
# build/ctprof.
# shellcheck source=tools/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

export top=$PWD
tools/install-packages build view benchmark
[ -n "${CTPROF:-}" ] || build build >&2
ctprof=$(realpath "${CTPROF:-build/ctprof}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# best FOLDER COMMAND...: prints the seconds and megabytes of the fastest of three runs.
best() {
	local start
	cd "$scratch/$1"
	shift
	for _ in 1 2 3; do
		start=$EPOCHREALTIME
		command time -f %M -o memory "$@" >/dev/null 2>said || { cat said >&2 && exit 1; }
		awk -v a="$start" -v b="$EPOCHREALTIME" '{ print b - a, $1 / 1024 }' memory
	done | sort -g | sed -n 1p
}

# row TITLE ARGUMENT...: runs ctprof in the folders 100000 and 1000000.
row() {
	local title=$1 small large
	shift
	small=$(best 100000 "$ctprof" "$@")
	large=$(best 1000000 "$ctprof" "$@")
	awk -v title="$title" '{ printf "| %s | %.2f s, %d MB | %.2f s, %d MB | %.1f | %.1f |\n",
		title, $1, $2, $3, $4, $3 / $1, $4 / $2 }' <<<"$small $large"
}
