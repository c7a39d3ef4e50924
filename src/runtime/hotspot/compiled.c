#include "runtime/hotspot/compiled.h"

#include "unwind/scan.h"
#include "walker/reader.h"

#define MAX_INLINED 256
#define MAX_FOLLOWED 64	    /* instructions */
#define MAX_EMPTY_PLACES 16 /* in a row */

/*
 * Sorted *places* (PcDesc) lead from offsets in the code to *scopes*. Each of those has its
 * caller's, a method's index in the *metadata*, and a bytecode's index.
 */
struct nmethod {
	uint64_t blob, method;
	uint32_t compile_id, code_offset;
	struct bytes instructions, places, scopes, metadata;
	uint32_t *ids; /* by that index, or 0 until it is needed. The first is of its own method */
};

static void nmethod_free(struct nmethod *code)
{
	free((void *)code->instructions.data);
	free((void *)code->places.data);
	free((void *)code->scopes.data);
	free((void *)code->metadata.data);
	free(code->ids);
	free(code);
}
DEFINE_AUTO(nmethod_free, struct nmethod *)

void hotspot_compiled_deinit(struct hotspot_compiled *compiled)
{
	intmap_for_each(slot, &compiled->by_key)
		nmethod_free(intmap_slot_pointer(slot));
	intmap_deinit(&compiled->by_key);
}

static struct bytes copy_between(struct hotspot_walk *walk, uint64_t base, uint32_t start,
				 uint32_t end)
{
	return hotspot_copy(walk, base + start, end - start);
}

/* Java 23 has moved the places and scopes out of the blob, and 25 the metadata. */
static bool copy_tables(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			struct nmethod *code)
{
	uint32_t places = hotspot_field(walk, layout->places);
	uint32_t scopes = hotspot_place_field(walk, layout->scopes);

	if (layout->immutable) {
		uint64_t base = hotspot_pointer_field(walk, layout->immutable);

		code->places = copy_between(walk, base, places, scopes);
		code->scopes = copy_between(walk, base, scopes,
					    hotspot_field(walk, layout->immutable_size));
	} else {
		code->scopes = copy_between(walk, code->blob, scopes, places);
		code->places = copy_between(walk, code->blob, places,
					    hotspot_field(walk, layout->places_end));
	}
	if (layout->mutable)
		code->metadata = copy_between(walk, hotspot_pointer_field(walk, layout->mutable),
					      hotspot_field(walk, layout->relocation_size),
					      hotspot_field(walk, layout->mutable_size));
	else if (layout->immutable)
		code->metadata =
			copy_between(walk, code->blob,
				     hotspot_field(walk, layout->data) +
					     (uint16_t)hotspot_short_field(walk, layout->metadata),
				     walk->blob_size);
	else
		code->metadata = copy_between(walk, code->blob,
					      hotspot_field(walk, layout->metadata), scopes);
	return code->places.data && code->scopes.data && code->metadata.data;
}

/* Reads its header. The VM clears the method of an nmethod whose classes are unloaded. */
static uint64_t live_method(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			    const struct nmethod *code)
{
	walk->blob_size = 0;
	return hotspot_find_blob(walk, code->blob) && walk->blob == code->blob &&
			       hotspot_is_nmethod(walk) &&
			       hotspot_field(walk, hotspot_offsets_of(walk)->compile_id) ==
				       code->compile_id
		       ? hotspot_pointer_field(walk, layout->method)
		       : 0;
}

/* If it has lasted until after we have read what it refers to, then so has that. */
static bool has_lasted(struct hotspot_walk *walk, const struct hotspot_layout *layout,
		       const struct nmethod *code)
{
	const struct hotspot_offsets *offsets = hotspot_offsets_of(walk);

	walker_read_afresh(&walk->base, code->blob - offsets->block_size,
			   offsets->block_size + offsets->nmethod_size);
	return live_method(walk, layout, code) == code->method;
}

static struct nmethod *read_nmethod(struct hotspot_methods *methods, struct hotspot_walk *walk,
				    const struct hotspot_layout *layout, struct walked_frame note)
{
	AUTO(nmethod_free) struct nmethod *code = xcalloc(1, sizeof(*code));

	code->blob = note.key & ~HOTSPOT_KIND_MASK;
	code->compile_id = note.flags;
	code->method = live_method(walk, layout, code);
	code->code_offset = hotspot_place_field(walk, hotspot_offsets_of(walk)->code);
	if (!code->method || !copy_tables(walk, layout, code))
		return NULL;
	code->instructions = copy_between(walk, code->blob, code->code_offset,
					  hotspot_field(walk, hotspot_offsets_of(walk)->stubs));
	code->ids = xcalloc(code->metadata.size / 8 + 1, sizeof(*code->ids));
	code->ids[0] = hotspot_method_at(methods, walk, layout, code->method);
	if (!code->ids[0] || !has_lasted(walk, layout, code))
		return NULL;
	hotspot_note_contents(methods, code->blob, code->compile_id);
	methods->bytes += sizeof(*code) + code->instructions.size + code->places.size +
			  code->scopes.size + 2 * code->metadata.size;
	return TAKE(code);
}

struct place {
	int64_t offset;
	uint32_t scope;
};

/* The first at or after an offset; or one without a scope. A place ends what it stands for. */
static struct place find_place(const struct nmethod *code, const struct hotspot_layout *layout,
			       int64_t offset)
{
	size_t count = code->places.size / layout->place_size, first = 0;
	struct place found = { 0 };

	for (size_t end = count; first < end;) {
		size_t middle = (first + end) / 2, at = middle * layout->place_size;

		if ((int32_t)bytes_uint_at(code->places, at + layout->place_offset, 4) < offset)
			first = middle + 1;
		else
			end = middle;
	}
	for (int i = 0; i < MAX_EMPTY_PLACES && first < count && !found.scope; i++, first++) {
		size_t at = first * layout->place_size;

		found = (struct place){ (int32_t)bytes_uint_at(code->places,
							       at + layout->place_offset, 4),
					bytes_uint_at(code->places, at + layout->place_scope, 4) };
	}
	return found;
}

/*
 * Only calls and safepoints have places, so an instruction counts for the next. At the end of a
 * loop, that is the first in the loop, and not the one after it.
 */
static struct place place_of_running(const struct nmethod *code,
				     const struct hotspot_layout *layout, int64_t offset)
{
	struct place next = find_place(code, layout, offset + 1);
	struct scan_path path = { offset, .state = scan_first_state(false) };

	for (int i = 0; i < MAX_FOLLOWED && (!next.scope || (int64_t)path.elf_vaddr < next.offset);
	     i++) {
		struct cursor c = cursor_at(code->instructions, path.elf_vaddr);
		uint64_t target = UINT64_MAX;
		enum scan_flow flow = cursor_left(&c)
					      ? scan_step(&path, cursor_take_rest(&c), &target)
					      : FLOW_STOP;

		if (flow == FLOW_BRANCH && target <= (uint64_t)offset) {
			struct place first = find_place(code, layout, (int64_t)target + 1);

			return first.scope && first.offset <= offset ? first : next;
		}
		if (flow != FLOW_NEXT && flow != FLOW_BRANCH)
			break;
	}
	return next;
}

static uint32_t method_in(struct nmethod *code, struct hotspot_methods *methods,
			  struct hotspot_walk *walk, const struct hotspot_layout *layout,
			  uint32_t index)
{
	if (!index || index > code->metadata.size / 8)
		return 0;
	uint64_t address = bytes_uint_at(code->metadata, 8 * (index - 1ull), 8);

	if (address == code->method)
		return code->ids[0];
	if (!code->ids[index]) {
		uint32_t id = hotspot_method_at(methods, walk, layout, address);

		code->ids[index] = id && has_lasted(walk, layout, code) ? id : 0;
	}
	return code->ids[index];
}

static struct hotspot_frame frame_at(const struct hotspot_methods *methods,
				     const struct hotspot_layout *layout, uint32_t id,
				     int32_t bytecode)
{
	return (struct hotspot_frame){
		id, id ? hotspot_line(&methods->all.items[id - 1], layout, bytecode) : 0
	};
}

void hotspot_compiled_frames(struct hotspot_compiled *compiled, struct hotspot_methods *methods,
			     struct hotspot_walk *walk, const struct hotspot_layout *layout,
			     struct walked_frame note, hotspot_frames *frames)
{
	enum hotspot_kind kind = note.key & HOTSPOT_KIND_MASK;
	uint64_t key = hotspot_key(note.key - kind, note.flags);
	struct nmethod *code = intmap_get_pointer(&compiled->by_key, key);

	if (!code && (code = read_nmethod(methods, walk, layout, note)))
		intmap_put_pointer(&compiled->by_key, key, code);
	int64_t offset = code ? (int64_t)note.place - code->code_offset : 0;
	uint32_t scope = 0;

	if (code && kind == HOTSPOT_CALLING)
		scope = find_place(code, layout, offset).scope;
	else if (code && kind == HOTSPOT_RUNNING)
		scope = place_of_running(code, layout, offset).scope;
	if (!scope)
		vec_push(frames, frame_at(methods, layout, code ? code->ids[0] : 0,
					  kind == HOTSPOT_ENTERING ? 0 : -1));
	for (int depth = 0; scope && depth < MAX_INLINED; depth++) {
		struct cursor c = cursor_at(code->scopes, scope);

		scope = hotspot_unsigned(&c, layout->excess);
		uint32_t index = hotspot_unsigned(&c, layout->excess);
		uint32_t bytecode = hotspot_unsigned(&c, layout->excess);
		uint32_t id = c.failed ? 0 : method_in(code, methods, walk, layout, index);

		/* It is kept plus 1, and a method's entry has -1. */
		vec_push(frames, frame_at(methods, layout, id, (int32_t)(bytecode - !!bytecode)));
		scope = c.failed ? 0 : scope;
	}
}
