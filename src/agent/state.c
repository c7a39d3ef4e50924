#include "agent/state.h"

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
