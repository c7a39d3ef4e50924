# Turns the help text of `command` (empty for the overview) into records of tab-separated fields:
#
#   command NAME                    begins a help text
#   text LINE, usage LINE, example LINE, section TITLE, break
#   term TERM DESCRIPTION           an entry that is no option, such as a command
#   option SHORT LONG VALUE KIND CHOICES REPEATS DESCRIPTION
#   operands KIND                   ends a help text
#
# KIND says what to complete: flag (there is no value), optional (only after "="), file, folder,
# cgroup, pid, tid, choice, command, or other. A VALUE that ends in ",..." is a list.

BEGIN {
	OFS = "\t"
	operands = "other"
	print "command", command
}

# The words of a list that opens a description or follows its colon: "a, b or c", "a, b, ...".
function listed_in(description,    word) {
	word = "[a-z][a-z_-]*"
	if (!match(description, "(^|: |^such as )" word "(, " word ")+( or " word "|, \\.\\.\\.)"))
		return ""
	description = substr(description, RSTART, RLENGTH)
	gsub(/^: |^such as |,| \.\.\./, "", description)
	sub(/ or /, " ", description)
	return description
}

function print_option(short, long, value, description,    name, kind, choices, repeats) {
	name = value
	sub(/,\.\.\.$/, "", name)
	choices = name ~ /\|/ ? name : name in named_terms ? named_terms[name] : listed_in(description)
	gsub(/\|/, " ", choices)
	if (value == "")
		kind = "flag"
	else if (value ~ /^\[=/)
		kind = "optional"
	else if (name == "FILE" || name == "OUT")
		kind = "file"
	else if (name == "DIR")
		kind = "folder"
	else if (name == "PID" || name == "TID")
		kind = tolower(name)
	else if (long == "--cgroup")
		kind = "cgroup"
	else
		kind = choices == "" ? "other" : "choice"
	repeats = name != value || name == "KEY=VALUE" || description ~ /repeat/
	print "option", short, long, value, kind, kind == "choice" ? choices : "", repeats, description
}

function end_entry(    short, long, value) {
	if (entry ~ /^(-[A-Za-z], )?--[a-z]/) {
		if (entry !~ /^--/) {
			short = substr(entry, 1, 2)
			entry = substr(entry, 5)
		}
		match(entry, /^[a-z0-9-]+/)
		long = substr(entry, 1, RLENGTH)
		entry = substr(entry, RLENGTH + 1)
		# One blank may part an option from its value, or a long one from its description.
		if (match(entry, /^(\[=[A-Z]+\]| [A-Z][^ ]*| [^ ]+\|[^ ]+)/)) {
			value = substr(entry, 1, RLENGTH)
			entry = substr(entry, RLENGTH + 1)
			sub(/^ /, "", value)
		}
		sub(/^ +/, "", entry)
		gsub(/  +/, " ", entry)
		print_option(short, long, value, entry == "" && long == "--help" ? "show the help" : entry)
	} else if (match(entry, /  +/)) {
		value = substr(entry, 1, RSTART - 1)
		entry = substr(entry, RSTART + RLENGTH)
		gsub(/  +/, " ", entry)
		print "term", value, entry
		if (value ~ /^-- COMMAND/)
			operands = "command"
		gsub(/,/, "", value)
		named_terms[section_value] = named_terms[section_value] (terms++ ? " " : "") value
	} else if (entry != "") {
		print "text", entry
	}
	entry = ""
}

# The option that picks one of a section's terms, as "[--view VIEW]" does for "Views:", stands in
# the usage alone.
function end_section(    long) {
	end_entry()
	if (terms && match(usage, "--[a-z-]+ " section_value)) {
		long = substr(usage, RSTART, RLENGTH - length(section_value) - 1)
		print_option("", long, section_value, "one of the " tolower(section) " above")
	}
	section = section_value = ""
	terms = in_usage = 0
}

/^$/ {
	end_section()
	print "break"
	next
}

sub(/^Usage: /, "") || (in_usage && sub(/^ +/, "")) {
	in_usage = 1
	usage = usage " " $0
	if ($0 ~ "ctprof " command " FILE")
		operands = "file"
	print "usage", $0
	next
}

/^[A-Z].*:$/ {
	end_section()
	section = substr($0, 1, length($0) - 1)
	section_value = toupper(section)
	sub(/S$/, "", section_value)
	gsub(/[^A-Z]/, "_", section_value)
	print "section", section
	next
}

section == "Examples" {
	print "example", substr($0, 3)
	next
}

entry != "" && sub(/^          +/, "") {
	entry = entry "  " $0
	next
}

{
	end_entry()
	if (sub(/^ +/, ""))
		entry = $0
	else
		print "text", $0
}

END {
	end_section()
	print "operands", operands
}
