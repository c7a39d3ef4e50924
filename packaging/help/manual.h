/* The writers of ctprof-manual. Each goes by the table of commands and the table of options. */
#pragma once

#include "cli/option/help.h"

/* `command` is NULL for ctprof(1), which gets `more_sections` as they are. */
void write_man_page(FILE *to, const struct command *command, const char *date,
		    const char *more_sections);

/* These write the function _ctprof_table, for completion.bash and completion.zsh. */
void write_bash_table(FILE *to);
void write_zsh_table(FILE *to);

void write_reference(FILE *to);
