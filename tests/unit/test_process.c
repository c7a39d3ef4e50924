#include "unit.h"

#include "event/queue.h"
#include "process/maps.h"

#define PAGES 64

TEST(overlapping_mappings_agree_with_a_page_table)
{
	SCOPED(process_table_deinit) struct process_table table = { 0 };
	struct process *process = process_exec(&table, 1);
	struct {
		uint64_t inode, file_offset;
	} pages[PAGES] = { 0 };
	uint64_t seed = 5;

	for (uint64_t inode = 1; inode < 2000; inode++) {
		uint64_t first = next_random(&seed) % PAGES;
		uint64_t count = 1 + next_random(&seed) % (PAGES - first) % 12;
		struct mapping_facts facts = { first << 12, (first + count) << 12, inode << 20,
					       .id.inode = inode, .path = "/file" };
		bool replaces = false;

		for (uint64_t i = 0; i < count; i++) {
			replaces |= pages[first + i].inode != 0;
			pages[first + i].inode = inode;
			pages[first + i].file_offset = facts.file_offset + (i << 12);
		}
		assert_int_equal(process_map(&table, process, &facts, 0), replaces);
		const struct process *child = process_fork(&table, process, 2);

		for (uint64_t page = 0; page < PAGES; page++) {
			const struct region *region = process_region_at(child, page << 12);

			assert_int_equal(region ? region->backing->id.inode : 0, pages[page].inode);
			assert_int_equal(region ? region_offset(region, page << 12) : 0,
					 pages[page].file_offset);
		}
	}
	assert_int_equal(process->executable.backing->id.inode, 1);
}

TEST(lines_of_proc_maps)
{
	char maps[] = "400000-452000 r-xp 00001000 103:02 173521      /my app\\012x (deleted)\n"
		      "7f0000000000-7f0000001000 rw-p 00000000 00:00 0 \n"
		      "7f00";
	char *rest = maps;
	struct maps_line line;

	assert_true(maps_next_line(&rest, &line) && line.is_executable);
	assert_true(line.facts.start == 0x400000 && line.facts.end == 0x452000);
	assert_true(line.facts.file_offset == 0x1000 && line.facts.id.major == 0x103);
	assert_true(line.facts.id.minor == 2 && line.facts.id.inode == 173521);
	assert_string_equal(line.facts.path, "/my app\nx (deleted)");
	assert_true(maps_next_line(&rest, &line) && !line.is_executable);
	assert_string_equal(line.facts.path, "");
	assert_false(maps_next_line(&rest, &line));
}

static void note_tid(void *context, const struct event *event)
{
	*(uint64_t *)context = *(uint64_t *)context * 10 + event->tid;
}

TEST(events_come_in_order_and_not_before_their_time)
{
	static const uint64_t times[] = { 30, 10, 50, 10, 20 };
	SCOPED(event_queue_deinit) struct event_queue queue = { 0 };
	uint64_t order = 0;

	for (uint32_t i = 0; i < ARRAY_SIZE(times); i++)
		event_queue_add(&queue, &(struct event){ EVENT_EXIT, times[i], .tid = i + 1 });
	event_queue_deliver(&queue, 30, note_tid, &order);
	assert_int_equal(order, 2451);
	event_queue_deliver(&queue, 50, note_tid, &order);
	assert_int_equal(order, 24513);
	assert_int_equal(queue.bytes, 0);
}

static void check_order(void *context, const struct event *event)
{
	struct event *last = context;

	assert_true(event->time_ns > last->time_ns ||
		    (event->time_ns == last->time_ns && event->tid > last->tid));
	assert_int_equal(event->sample.user_frames[event->sample.user_count - 1], event->tid);
	*last = (struct event){ .time_ns = event->time_ns,
				.pid = last->pid + 1,
				.tid = event->tid };
}

TEST(runs_of_events_from_two_queues_are_merged)
{
	SCOPED(event_queue_deinit) struct event_queue queue = { 0 }, other = { 0 };
	static uint64_t frames[9000];
	struct event last = { 0 };
	uint64_t seed = 3;

	for (uint32_t i = 1; i <= 5000; i++) {
		uint32_t count = 1 + next_random(&seed) % (i % 100 ? 50 : ARRAY_SIZE(frames));
		struct event event = { EVENT_SAMPLE, 1 + i % 300 + next_random(&seed) % 20,
				       .tid = i,
				       .sample = { .user_frames = frames, .user_count = count } };

		frames[count - 1] = i;
		event_queue_add(&other, &event);
		if (i % 1000 == 0)
			event_queue_move(&queue, &other);
	}
	event_queue_deliver(&queue, 100, check_order, &last);
	event_queue_deliver(&queue, UINT64_MAX, check_order, &last);
	assert_true(last.pid == 5000 && !queue.bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overlapping_mappings_agree_with_a_page_table),
		cmocka_unit_test(lines_of_proc_maps),
		cmocka_unit_test(events_come_in_order_and_not_before_their_time),
		cmocka_unit_test(runs_of_events_from_two_queues_are_merged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
