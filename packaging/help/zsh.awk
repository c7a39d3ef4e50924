# Writes the table that completion.zsh reads, from the records of parse.awk.

function quoted(text) {
	gsub(/'/, "'\\''", text)
	return "'" text "'"
}

function action(kind, choices, is_list) {
	if (kind == "choice")
		return is_list ? "_sequence compadd - " choices : "(" choices ")"
	if (!(kind in actions))
		return " "
	return (is_list ? "_sequence " : "") actions[kind]
}

function print_option(name, joint,    description, value, spec) {
	description = $8
	gsub(/[][\\:]/, "\\\\&", description)
	value = $4
	gsub(/^\[=|\]$/, "", value)
	gsub(/:/, "\\:", value)
	spec = $7 ? "*" : $2 == "" ? "" : "(" $2 " " $3 ")"
	spec = spec name ($5 == "flag" ? "" : $5 == "optional" ? "=-" : joint) "[" description "]"
	if ($5 != "flag")
		spec = spec ($5 == "optional" ? "::" : ":") value ":" action($5, $6, value ~ /,\.\.\.$/)
	print "\t\t" quoted(spec)
}

BEGIN {
	actions["file"] = "_files"
	actions["folder"] = "_files -/"
	actions["cgroup"] = "_ctprof_cgroups"
	actions["pid"] = "_ctprof_pids"
	actions["tid"] = "_ctprof_tids"
	operands["file"] = "*:profile:_files"
	operands["command"] = "(-)*:::command:_ctprof_command"
	print "\n_ctprof_table() {\n\tcase $1 in"
}

$1 == "command" {
	command = $2
	printf "\t%s) specs=(\n", quoted(command)
}

$1 == "term" && command == "" {
	print "\t\t" quoted($2 ":" $3)
}

$1 == "option" {
	if ($2 != "")
		print_option($2, "+")
	print_option($3, "=")
}

$1 == "operands" {
	if ($2 in operands)
		print "\t\t" quoted(operands[$2])
	print "\t) ;;"
}

END {
	print "\tesac\n}\n"
}
