/* What the viewer shows: a profile, and where it came from. It never changes while it is shown. */
#pragma once

#include "analysis/lanes.h"
#include "analysis/table/function_files.h"
#include "annotate/annotation.h"

/*
 * One file of an agent's. If its samples came without times, they all have that of its middle, so a
 * range takes the window whole or not at all.
 */
struct dataset_window {
	int64_t start_ns, end_ns; /* since the epoch */
	uint32_t host;		  /* a text of the dataset's `hosts` */
	bool has_times, is_empty;
	uint32_t first_loss, loss_count; /* among the dataset's. The hosts of one file share them */
};

/* All zeros is an empty one. */
struct dataset {
	struct profile *profile;
	struct lanes lanes;
	struct function_files files;
	char *title;
	text_list notes;	 /* what was left out, and why */
	text_list untimed_files; /* if others had times, which the merge then lost */
	VEC(struct dataset_window) windows;
	struct pool hosts;
	text_list losses; /* the windows' comments on what they lack, which the merge adds up */
};

/* Whether the page may have source text and instructions, and where to look for them. */
struct code_access {
	bool is_shown;
	struct source_folders sources;
	struct binary_sources binaries;
};

/* All zeros is an empty one. */
struct datasets {
	struct dataset main;
	struct dataset base;  /* without a profile, the main one is compared with itself */
	bool omits_processes; /* from trees that are compared, since only one side names them */
	struct code_access code;
};

void datasets_deinit(struct datasets *datasets);

static inline const struct dataset *datasets_base(const struct datasets *datasets)
{
	return datasets->base.profile ? &datasets->base : &datasets->main;
}

/* The file by which a frame's function has its row in a table. Its lines may be in others. */
const char *dataset_file_of(const struct dataset *dataset, const struct frame_table *frames,
			    uint32_t id);

/* What the base is multiplied by where both are compared whole. It is 0 if that is by share. */
double datasets_base_scale(const struct datasets *datasets);

/*
 * Readies a profile to be merged as a window: its samples get a host, and a time if they lack one.
 * The host is the one in the file's name; where that has none, the sample's own, or else the whole
 * name. Fails for a profile that does not say when it ran.
 */
int dataset_make_window(struct profile *profile, const char *file_name,
			struct dataset_window *window, struct error *err);

/* Once that profile is merged, this adds its window, for each of its hosts. */
void dataset_add_window(struct dataset *dataset, const struct profile *profile,
			const char *file_name, struct dataset_window window);

/* After the last window. Empty ones count as having times if all the others have. */
void dataset_settle_windows(struct dataset *dataset);

/*
 * Like filter_apply(), but the part has the losses of only those windows that the filter takes.
 * `whole` is the dataset's profile, or what is to become it.
 */
int dataset_filter(const struct dataset *dataset, const struct profile *whole,
		   const struct filter *filter, struct profile **part, struct error *err);

/* Before that part takes the whole's place: forgets the losses of the other windows. */
void dataset_forget_losses(struct dataset *dataset, const struct profile *whole,
			   const struct filter *filter);

/* The weight of the matching samples in each window without times. The caller frees it. */
int dataset_weigh_windows(const struct dataset *dataset, const struct view_query *query,
			  int64_t **weights, struct error *err);
