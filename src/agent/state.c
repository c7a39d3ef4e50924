#include "agent/state.h"

#include <stdarg.h>

void agent_log(const struct agent_state *state, const char *format, ...)
{
	char line[2 * sizeof(struct error)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	if (state->options->log)
		state->options->log(state->options->context, line);
}

struct agent_counts agent_counts(struct agent_state *state)
{
	WITH_LOCK(&state->counts_lock);

	return state->counts;
}

void agent_count_lost_window(struct agent_state *state, enum window_loss why, uint64_t samples)
{
	WITH_LOCK(&state->counts_lock);

	state->counts.lost_windows[why]++;
	state->counts.samples_of_lost[why] += samples;
}
