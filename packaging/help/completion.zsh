# Completes ctprof in zsh.
# _ctprof_table COMMAND fills `specs` for _arguments, and _ctprof_table '' lists the commands there.

# A path counts from where cgroup v2 is mounted, unless it begins with that place.
_ctprof_cgroups() {
	local -a mounts=(${(M)${(f)"$(</proc/self/mounts)"}:#* cgroup2 *})
	local mount=${${=mounts[1]}[2]}
	[[ -n $mount ]] || return
	if [[ $PREFIX == $mount/* ]]; then
		_path_files "$@" -/
	else
		compset -P /
		_path_files "$@" -/ -W $mount
	fi
}

# zsh's own _pids offers only the processes of this terminal.
_ctprof_pids() {
	local -a pids=(/proc/<->(Nn:t)) shown
	local pid name
	for pid in $pids; do
		{ read -r name </proc/$pid/comm } 2>/dev/null || name=
		shown+=("$pid ${(V)name}")
	done
	compadd "$@" -d shown -a pids
}

_ctprof_tids() {
	compadd "$@" - /proc/<->/task/<->(N:t)
}

_ctprof_command() {
	_normal
}

_ctprof() {
	local curcontext=$curcontext
	local -a specs

	if [[ $CURRENT == 2 && $PREFIX == -* ]]; then
		_arguments '(-)--help[list the commands]' '(-)--version[print the version]'
	elif [[ $CURRENT == 2 || ($CURRENT == 3 && $words[2] == help) ]]; then
		_ctprof_table ''
		((CURRENT == 3)) || specs+=('help:all about one command')
		_describe command specs
	elif [[ -n $words[2] ]]; then
		_ctprof_table $words[2]
		(($#specs)) || return
		curcontext=${curcontext%:*:*}:ctprof-$words[2]:
		shift words
		((CURRENT--))
		_arguments -s -S : $specs
	fi
}

_ctprof "$@"
