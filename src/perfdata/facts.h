/* What a perf.data file says of itself, beside its samples. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "base/cursor.h"
#include "base/pool.h"

struct perf_event {
	struct perf_event_attr attr;
	char *name; /* NULL unless the file gives it */
};

/* A file's symbols, as far as simpleperf saw samples in them. */
struct dumped_symbol {
	uint64_t start, size;
	uint32_t name; /* in `texts` */
};

/* simpleperf's DsoType. */
enum dumped_kind {
	DUMPED_KERNEL,
	DUMPED_MODULE,
	DUMPED_ELF,
	DUMPED_DEX,
	DUMPED_SYMBOL_MAP,
};

struct dumped_file {
	uint32_t kind;
	uint64_t first_vaddr, first_offset; /* of its code; UINT64_MAX for an unknown offset */
	VEC(struct dumped_symbol) symbols;  /* sorted */
};

/* One of the kernel's. */
struct recorded_module {
	uint64_t start;
	uint32_t name; /* in `texts`: [NAME], or the path of its file */
};

/* All zeros is an empty one. Texts are NULL where the file does not tell. */
struct perf_facts {
	VEC(struct perf_event) events;
	struct intmap event_by_id; /* to its index, plus 1 */

	char *host, *kernel_release, *architecture, *cpu_model;
	uint64_t epoch_offset_ns; /* from its clock; 0 if unknown */
	uint64_t written_epoch_ns;

	struct pool texts;
	struct intmap build_ids; /* from a path to hex digits, both in `texts` */

	uint64_t kernel_start; /* where `kernel_symbol` lay; 0 if that was hidden */
	char *kernel_symbol;   /* _text or _stext */
	VEC(struct recorded_module) modules;

	bool is_split_in_files; /* by perf record --threads */

	bool is_simpleperf; /* which alone fills the next three */
	char *kallsyms;
	VEC(struct dumped_file) dumped_files;
	struct intmap dumped_by_path; /* to its index, plus 1 */

	uint64_t lost_records, lost_samples; /* perf may count one loss in both */
};

void perf_facts_deinit(struct perf_facts *facts);

/* `attr` may be shorter or longer than ours. */
void perf_facts_add_event(struct perf_facts *facts, struct bytes attr, struct bytes ids);

/* An id that no event has is the first one's: perf gives 0 to the records that it makes up. */
const struct perf_event *perf_facts_event(const struct perf_facts *facts, uint64_t id);

/* Returns false if it is damaged. One of no interest is passed over. */
bool perf_facts_add_feature(struct perf_facts *facts, uint64_t feature, struct bytes data);

/* For a run of whole records of the type HEADER_BUILD_ID. */
bool perf_facts_add_build_ids(struct perf_facts *facts, struct bytes records);

/* Hex digits, without perf's padding; or "". */
const char *perf_facts_build_id(const struct perf_facts *facts, const char *path);
void perf_facts_set_build_id(struct perf_facts *facts, const char *path, struct bytes id);

/* As perf would name it. The caller frees it. */
char *perf_event_name(const struct perf_event *event);

bool perf_facts_is_native(const struct perf_facts *facts);

/* Whether the recording was made on this machine, as far as it tells. */
bool perf_facts_is_from_here(const struct perf_facts *facts);
