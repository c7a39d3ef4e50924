/* yajl nests only 127 deep, so it quotes the texts, and the brackets are written here. */
#include "analysis/flame/flame.h"

#include <inttypes.h>
#include <math.h>

/* A frame's parts as JSON. */
struct quoted_frame {
	char *opening, *file;
};

struct writer {
	const struct flame *flame;
	double min_total;
	VEC(struct quoted_frame) frames;
	text_list texts;
	FILE *to;
};

static void writer_deinit(struct writer *writer)
{
	vec_for_each(frame, &writer->frames) {
		free(frame->opening);
		free(frame->file);
	}
	vec_free(&writer->frames);
	text_list_deinit(&writer->texts);
}

static const char *quoted(struct writer *writer, uint32_t text)
{
	char **json = vec_slot(&writer->texts, text);

	return *json = *json ?: json_quote(frame_table_text(&writer->flame->frames, text));
}

static const struct quoted_frame *quoted_frame(struct writer *writer, uint32_t id)
{
	const struct frame_table *table = &writer->flame->frames;
	const struct frame *frame = frame_table_get(table, id);
	struct quoted_frame *result = vec_slot(&writer->frames, id);

	if (result->opening)
		return result;
	result->opening =
		xasprintf("{\"name\":%s,\"libtype\":%s,\"value\":", quoted(writer, frame->name),
			  quoted(writer, frame->libtype));
	if (frame->file) {
		AUTO_FREE char *place =
			xasprintf("%s:%u", frame_table_text(table, frame->file), frame->line);

		result->file = json_quote(place);
	}
	return result;
}

static void put_extras(struct writer *writer, uint32_t id, const char *file)
{
	const struct flame_js *js =
		id && id < writer->flame->js.count ? &writer->flame->js.items[id] : NULL;
	FILE *to = writer->to;

	if (!js && !file)
		return;
	fputs_unlocked(",\"extras\":{", to);
	if (js) {
		const char *flag = js->is_javascript ? "true" : "false";

		fprintf(to,
			"\"javascript\":%s,\"v8_jit\":%s,\"optimized\":%" PRId64 ",\"realName\":%s",
			flag, flag, js->optimized, quoted(writer, js->real_name));
		if (js->adapted)
			fprintf(to, ",\"argumentAdaptor\":%" PRId64, js->adapted);
	}
	if (file) {
		fputs_unlocked(js ? ",\"file\":" : "\"file\":", to);
		fputs_unlocked(file, to);
	}
	putc_unlocked('}', to);
}

static bool is_shown(const struct writer *writer, uint32_t id)
{
	return fabs((double)writer->flame->nodes.items[id].total) >= writer->min_total;
}

static uint32_t first_shown(const struct writer *writer, uint32_t id)
{
	while (id && !is_shown(writer, id))
		id = writer->flame->nodes.items[id].next_sibling;
	return id;
}

static void open_node(struct writer *writer, uint32_t id)
{
	const struct flame_node *nodes = writer->flame->nodes.items, *node = &nodes[id];
	const struct quoted_frame *frame = quoted_frame(writer, node->frame);
	int64_t value = node->self;
	FILE *to = writer->to;

	for (uint32_t child = node->first_child; child; child = nodes[child].next_sibling)
		value = value_sum(value, is_shown(writer, child) ? 0 : nodes[child].total);
	fputs_unlocked(frame->opening, to);
	if (value)
		fprintf(to, "%" PRId64, value);
	else
		putc_unlocked('0', to);
	if (writer->flame->has_changes)
		fprintf(to, ",\"d\":%" PRId64 ",\"base_self\":%" PRId64 ",\"base_total\":%" PRId64,
			node->self_change, writer->flame->base.items[id].self,
			writer->flame->base.items[id].total);
	put_extras(writer, id, frame->file);
	fputs_unlocked(",\"children\":[", to);
}

void flame_write_json(const struct flame *flame, double min_share, FILE *to)
{
	const struct flame_node *nodes = flame->nodes.items;
	SCOPED(writer_deinit)
	struct writer writer = { flame, min_share * fabs((double)nodes->total), .to = to };

	/* Depth first, and without recursion, since a stack may be very deep. */
	for (uint32_t id = 0, next;; id = next) {
		open_node(&writer, id);
		next = first_shown(&writer, nodes[id].first_child);
		for (; !next; id = nodes[id].parent) {
			fputs_unlocked("]}", to);
			if (!id)
				return;
			next = first_shown(&writer, nodes[id].next_sibling);
			if (next)
				putc_unlocked(',', to);
		}
	}
}
