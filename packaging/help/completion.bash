# shellcheck shell=bash
# Completes ctprof in bash, with the help of bash-completion.
# _ctprof_table COMMAND fills `kinds` with "one|list KIND CHOICE..." for each option, and for "operands".

_ctprof_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# A path counts from where cgroup v2 is mounted, unless it begins with that place.
_ctprof_cgroups() {
	local mount type path
	while read -r _ mount type _ && [[ $type != cgroup2 ]]; do :; done </proc/self/mounts
	[[ $type == cgroup2 ]] || return
	if [[ $cur == "$mount"/* ]]; then mount=; else mount+=/; fi
	while IFS= read -r path; do
		printf -v path %q "${path#"$mount"}/"
		COMPREPLY+=("$path")
	done < <(compgen -d -- "$mount$cur")
	compopt -o nospace
}

_ctprof_value() {
	local count kind choices earlier='' paths
	read -r count kind choices <<<"$1"
	if [[ $count == list && $cur == *,* ]]; then
		earlier=${cur%,*},
		cur=${cur##*,}
	fi
	case $kind in
	file) _filedir ;;
	folder) _filedir -d ;;
	cgroup) _ctprof_cgroups ;;
	choice) _ctprof_offer "$choices" ;;
	pid) paths=(/proc/[0-9]*) && _ctprof_offer "${paths[*]##*/}" ;;
	tid) paths=(/proc/[0-9]*/task/*) && _ctprof_offer "${paths[*]##*/}" ;;
	esac
	COMPREPLY=("${COMPREPLY[@]/#/"$earlier"}")
}

_ctprof_takes_value() {
	[[ $1 == -* && ${kinds[$1]-flag} != *flag && ${kinds[$1]} != *optional ]]
}

# Completes the command that is to be run, from this one of `words` on. COMP_WORDS has more of
# them, since bash also splits at "=".
_ctprof_command_at() {
	local before offset=0
	printf -v before %s "${words[@]:0:$1}"
	while [[ $before && $offset -lt $COMP_CWORD ]]; do
		before=${before#"${COMP_WORDS[offset++]}"}
	done
	_command_offset "$offset"
}

_ctprof() {
	local cur prev words cword split i option
	local -A kinds=()
	_init_completion -s || return

	if ((cword == 1)) || [[ $cword == 2 && $prev == help ]]; then
		_ctprof_table ''
		_ctprof_value "${kinds[operands]}"
		((cword == 2)) || _ctprof_offer help
		[[ $cword != 1 || $cur != -* ]] || _ctprof_offer '--help --version'
		return 0
	fi
	_ctprof_table "${words[1]}"
	[[ ${kinds[operands]-} ]] || return 0

	for ((i = 2; i <= cword; i++)); do
		if [[ ${kinds[operands]} == *command && ${words[i]} == [^-]* ]]; then
			_ctprof_command_at "$i"
			return 0
		elif [[ ${words[i]} == -- && $i -lt $cword ]]; then
			_ctprof_value "${kinds[operands]}"
			[[ ${kinds[operands]} != *command ]] || _ctprof_command_at $((i + 1))
			return 0
		elif _ctprof_takes_value "${words[i]}"; then
			((i++))
		fi
	done

	if _ctprof_takes_value "$prev"; then
		_ctprof_value "${kinds[$prev]}"
	elif [[ $split == true ]]; then
		return 0
	elif [[ $cur != -* && ${kinds[operands]} == *file ]]; then
		_filedir
	else
		for option in "${!kinds[@]}"; do
			[[ $option != --* || $option != "$cur"* ]] || COMPREPLY+=("$option")
		done
	fi
	return 0
}

complete -F _ctprof ctprof
