# Writes the table that completion.bash reads, from the records of parse.awk.

BEGIN {
	print "\n_ctprof_table() {\n\tcase $1 in"
}

$1 == "command" {
	command = $2
	printf "\t'%s')\n\t\tkinds=(\n", command
}

$1 == "term" && command == "" {
	commands = commands " " $2
}

$1 == "option" {
	kind = ($4 ~ /,\.\.\.$/ ? "list " : "one ") $5 ($6 == "" ? "" : " " $6)
	printf "\t\t\t%s[%s]='%s'\n", $2 == "" ? "" : "[" $2 "]='" kind "' ", $3, kind
}

$1 == "operands" {
	printf "\t\t\t[operands]='one %s'\n\t\t)\n\t\t;;\n", command == "" ? "choice" commands : $2
}

END {
	print "\tesac\n}"
}
