#include "runtime/ruby/threads.h"

#include "base/hash.h"
#include "bpf/runtime/ruby/objects.h"
#include "runtime/ruby/place.h"

#define MAX_NAMES 4096
#define MAX_NAME_SIZE 200
#define REFRESH_SHIFT 32 /* a name holds for so many ns, since its end may change */

/* The field's place differs between patch releases and architectures, but lies in this range. */
#define FIRST_OFFSET 272
#define END_OFFSET 528

void ruby_threads_deinit(struct ruby_threads *threads)
{
	intmap_deinit_and_free(&threads->names);
}

static char *read_name(const struct interpreter *interpreter, const struct event *sample,
		       uint64_t thread)
{
	AUTO(reader_free)
	struct reader *reader = reader_new(&interpreter->process, sample->pid, sample->tid);
	struct ruby_walk *walk = ruby_walk_of(reader_state(reader));

	for (uint64_t offset = FIRST_OFFSET; offset < END_OFFSET; offset += 8) {
		char name[MAX_NAME_SIZE + 1] = "";

		if (!ruby_find_text(walk, walker_peek(&walk->base, thread + offset)))
			continue;
		walker_read(&walk->base, name,
			    walk->text.size < MAX_NAME_SIZE ? walk->text.size : MAX_NAME_SIZE,
			    walk->text.address);
		if (text_starts_with(name, sample->sample.thread_name))
			return xstrdup(name);
	}
	return xstrdup("");
}

const char *ruby_thread_name(struct ruby_threads *threads, const struct interpreter *interpreter,
			     const struct event *sample)
{
	const char *start = sample->sample.thread_name;
	size_t size = strlen(start);

	/* A thread without a name gets its block's place, which Ruby cuts with a star. */
	if (size != COMM_SIZE - 1 || start[size - 1] == '*')
		return NULL;
	uint64_t thread =
		ruby_anchor((const void *)sample_section(&sample->sample, WALKER_ruby).data,
			    RUBY_THREAD_ANCHOR);
	uint64_t key =
		hash_bytes(hash_u64(sample->tid) ^ sample->time_ns >> REFRESH_SHIFT, start, size);
	char *name = intmap_get_pointer(&threads->names, key);

	if (!name && thread) {
		if (threads->names.count == MAX_NAMES)
			ruby_threads_deinit(threads);
		name = read_name(interpreter, sample, thread);
		intmap_put_pointer(&threads->names, key, name);
	}
	return name && *name ? name : NULL;
}
