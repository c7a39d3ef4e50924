# Writes ctprof.1 and each ctprof-COMMAND.1 into `folder`, from the records of parse.awk.
# `overview` is the file with those sections of ctprof.1 that the help lacks.

function escaped(text) {
	gsub(/\\/, "\\\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	gsub(/"/, "\\(dq", text)
	gsub(/~/, "\\(ti", text)
	while (match(text, /`[^`]*`/))
		text = substr(text, 1, RSTART - 1) "\\fB" substr(text, RSTART + 1, RLENGTH - 2) "\\fR" \
			substr(text, RSTART + RLENGTH)
	return text
}

# A line that begins with a dot would be a request.
function text_line(text) {
	return (text ~ /^\./ ? "\\&" : "") text "\n"
}

# Short lines, as mandoc's style has it.
function filled(text,    words, count, i, line, lines) {
	count = split(escaped(text), words, " ")
	for (i = 1; i <= count; i++) {
		if (line != "" && length(line " " words[i]) > 72) {
			lines = lines text_line(line)
			line = ""
		}
		line = line (line == "" ? "" : " ") words[i]
	}
	return lines text_line(line)
}

function add_entry(tag, explanation) {
	# Entries after a blank line belong to no section before them.
	if (is_after_break)
		entries = entries ".SS Further options\n"
	is_after_break = 0
	entries = entries ".TP\n" tag "\n" filled(explanation)
}

function write_page(    page, file, line, i) {
	page = command == "" ? "ctprof" : "ctprof-" command
	file = folder "/" page ".1"
	printf ".TH %s 1 %s \"ctprof %s\" \"ctprof manual\"\n.nh\n.ad l\n", toupper(page), date, version >file
	printf ".SH NAME\n%s", filled(page " - " summary[command]) >file
	printf ".SH SYNOPSIS\n.nf\n%s.fi\n.SH DESCRIPTION\n%s", usage, description >file
	printf ".SH %s\n%s", command == "" ? "COMMANDS" : "OPTIONS", entries >file
	if (examples != "")
		printf ".SH EXAMPLES\n.nf\n%s.fi\n", examples >file
	while (command == "" && (getline line <overview) > 0)
		print line >file
	print ".SH SEE ALSO" >file
	for (i = 1; command == "" && i <= command_count; i++)
		printf ".BR ctprof\\-%s (1),\n", escaped(commands[i]) >file
	print command == "" ? ".BR perf (1)" : ".BR ctprof (1)" >file
	close(file)
}

BEGIN {
	summary[""] = "sample whole kernel and user stacks, and write them for pprof"
}

$1 == "command" {
	command = $2
	usage = description = entries = examples = ""
}

$1 == "break" {
	is_after_break = 1
}

$1 == "usage" {
	usage = usage text_line(escaped($2))
}

$1 == "text" {
	description = description (is_after_break && description != "" ? ".PP\n" : "") filled($2)
	is_after_break = 0
}

# A title such as "Target, with ..." or "Comparing, in ..." goes on to explain.
$1 == "section" {
	is_after_break = 0
	if ($2 == "Examples" || $2 == "Commands" || ($2 == "Options" && entries == ""))
		next
	if (match($2, /^[A-Za-z]+, /))
		entries = entries ".SS " substr($2, 1, RLENGTH - 2) "\n" filled($2 ":")
	else
		entries = entries ".SS " escaped($2) "\n"
}

$1 == "term" {
	add_entry("\\fB" escaped($2) "\\fR", $3)
	if (command == "")
		summary[commands[++command_count] = $2] = $3
}

$1 == "option" {
	tag = ($2 == "" ? "" : "\\fB" escaped($2) "\\fR, ") "\\fB" escaped($3) "\\fR"
	add_entry($4 == "" ? tag : tag ($5 == "optional" ? "" : " ") "\\fI" escaped($4) "\\fR", $8)
}

# The overview explains its examples on their right.
$1 == "example" {
	line = $2
	sub(/   +/, "&# ", line)
	examples = examples text_line(escaped(line))
}

$1 == "operands" {
	write_page()
}
