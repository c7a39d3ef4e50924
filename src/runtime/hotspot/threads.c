#include "runtime/hotspot/threads.h"

#include <sys/param.h>

#include "walker/reader.h"

#define MAX_THREADS 16384
#define MAX_FLAGS 4096
#define MAX_FIELDS 256
#define MAX_FIELDS_SIZE 8192
#define MAX_NAME_LENGTH 200
#define MAX_PLAUSIBLE_LENGTH 65536

#define ARRAY_DATA 4 /* in the VM's own arrays of bytes and shorts, after their length */
#define FIELD_SHORTS 6
#define FIELD_TAG_BITS 2

/* Each of these flags of a field adds a number to it. */
#define OPTIONAL_FIELD_ITEMS 0x15

static bool is_named(struct hotspot_walk *walk, uint64_t pool, uint32_t index, const char *name)
{
	uint64_t entry = pool + hotspot_offsets_of(walk)->pool_size + 8ull * index;
	AUTO_FREE char *text = hotspot_symbol(walk, hotspot_word(walk, entry));

	return text && !strcmp(text, name);
}

/* A field is six shorts up to Java 20, and then a run of numbers. Returns 0 if there is none. */
static uint32_t field_offset(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			     uint64_t known_class, const char *name)
{
	uint64_t class = hotspot_word(walk, known_class);
	uint64_t pool = hotspot_word(walk, class + layout->class_pool);
	uint64_t array = hotspot_word(walk, class + layout->fields);
	uint64_t size = hotspot_number(walk, array, 4) * (layout->field_count ? 2 : 1);
	struct bytes fields = hotspot_copy(walk, array + ARRAY_DATA, MIN(size, MAX_FIELDS_SIZE));
	AUTO_FREE const uint8_t *owned = fields.data;
	struct cursor c = cursor_at((struct bytes){ owned, fields.size }, 0);
	uint32_t count = layout->field_count ? hotspot_number(walk, class + layout->field_count, 2)
					     : hotspot_unsigned(&c, 1);

	if (!layout->field_count)
		hotspot_unsigned(&c, 1); /* of the fields that the VM adds */
	for (uint32_t i = 0; i < count && i < MAX_FIELDS && !c.failed; i++) {
		uint32_t index, offset;

		if (layout->field_count) {
			struct bytes field = cursor_take(&c, 2ull * FIELD_SHORTS);

			index = bytes_uint_at(field, 2, 2);
			offset = bytes_uint_at(field, 8, 4) >> FIELD_TAG_BITS;
		} else {
			index = hotspot_unsigned(&c, 1);
			hotspot_unsigned(&c, 1); /* its signature */
			offset = hotspot_unsigned(&c, 1);
			hotspot_unsigned(&c, 1); /* its access flags */
			for (int n = __builtin_popcount(hotspot_unsigned(&c, 1) &
							OPTIONAL_FIELD_ITEMS);
			     n--;)
				hotspot_unsigned(&c, 1);
		}
		if (is_named(walk, pool, index, name))
			return offset;
	}
	return 0;
}

enum flag {
	COMPRESSED_REFERENCES,
	COMPRESSED_CLASSES,
	COMPACT_HEADERS,
	ZGC,
	FLAG_COUNT,
};

static void read_flags(struct hotspot_walk *walk, const struct hotspot_layout *layout,
		       bool flags[FLAG_COUNT])
{
	static const char *const names[FLAG_COUNT] = { "UseCompressedOops",
						       "UseCompressedClassPointers",
						       "UseCompactObjectHeaders", "UseZGC" };
	uint64_t flag = hotspot_word(walk, layout->flags),
		 count = hotspot_word(walk, layout->flag_count);

	for (uint64_t i = 0; i < count && i < MAX_FLAGS; i++, flag += layout->flag_size) {
		AUTO_FREE char *name =
			hotspot_c_string(walk, hotspot_word(walk, flag + layout->flag_name));

		for (size_t j = 0; name && j < FLAG_COUNT; j++)
			if (!strcmp(name, names[j]))
				flags[j] = hotspot_number(
					walk, hotspot_word(walk, flag + layout->flag_address), 1);
	}
}

static bool learn_heap(struct hotspot_walk *walk, const struct hotspot_layout *layout,
		       struct hotspot_heap *heap)
{
	uint32_t name = field_offset(walk, layout, layout->thread_class, "name");
	uint32_t value = field_offset(walk, layout, layout->string_class, "value");
	bool flags[FLAG_COUNT] = { 0 };

	if (!name || !value)
		return false;
	read_flags(walk, layout, flags);
	uint32_t length = flags[COMPACT_HEADERS] ? 8 : flags[COMPRESSED_CLASSES] ? 12 : 16;

	*heap = (struct hotspot_heap){
		name,
		value,
		field_offset(walk, layout, layout->string_class, "coder"),
		length,
		layout->version < 23 ? roundup(length + 4, 8) : length + 4,
		flags[COMPRESSED_REFERENCES],
		flags[ZGC],
		hotspot_word(walk, layout->heap_base),
		hotspot_number(walk, layout->heap_oop_shift, 4) % 32,
	};
	return true;
}

/*
 * From Java 21 on, ZGC may keep its colours in a reference's low bits. On x86-64 the address starts
 * after the one of bits 12 to 15 that is set. Its older form maps the heap once for each colour.
 */
static uint64_t uncoloured(const struct hotspot_heap *heap, uint64_t reference)
{
	if (!heap->is_coloured || !(reference >> 48) || !(reference >> 12 & 0xf))
		return reference;
	return reference >> (LINK_REGISTER_MASK ? 16 : 13 + __builtin_ctzll(reference >> 12));
}

static uint64_t reference_at(struct hotspot_walk *walk, const struct hotspot_heap *heap,
			     uint64_t address)
{
	if (!heap->is_compressed)
		return uncoloured(heap, hotspot_word(walk, address));
	uint64_t narrow = hotspot_number(walk, address, 4);

	return narrow ? heap->base + (narrow << heap->shift) : 0;
}

static char *read_name(struct hotspot_walk *walk, const struct hotspot_layout *layout,
		       const struct hotspot_heap *heap, uint64_t thread)
{
	uint64_t object = hotspot_word(walk, thread + layout->thread_object);

	if (layout->version > 15)
		object = hotspot_word(walk, object);
	uint64_t string = reference_at(walk, heap, uncoloured(heap, object) + heap->name);
	uint64_t array = reference_at(walk, heap, string + heap->value);
	uint64_t length = hotspot_number(walk, array + heap->length, 4);
	uint64_t is_wide = heap->coder ? hotspot_number(walk, string + heap->coder, 1) : 1;

	if (!length || length > MAX_PLAUSIBLE_LENGTH || is_wide > 1)
		return NULL;
	/* Java 8 has an array of characters, and later ones of bytes. */
	struct bytes units =
		hotspot_copy(walk, array + heap->elements,
			     MIN(length << !heap->coder, (uint64_t)MAX_NAME_LENGTH << is_wide));
	AUTO_FREE const uint8_t *owned = units.data;

	return owned ? hotspot_decode(units, 1 + is_wide) : NULL;
}

static void read_all(struct hotspot_walk *walk, const struct hotspot_layout *layout,
		     const struct hotspot_heap *heap, struct intmap *names)
{
	uint64_t list = hotspot_word(walk, layout->threads), thread = list;
	uint64_t count = layout->next_thread ? MAX_THREADS
					     : hotspot_number(walk, list + layout->list_length, 4);

	for (uint64_t i = 0; i < count && i < MAX_THREADS && thread; i++) {
		if (!layout->next_thread)
			thread = hotspot_word(walk,
					      hotspot_word(walk, list + layout->list_data) + 8 * i);
		uint32_t id = hotspot_number(
			walk, hotspot_word(walk, thread + layout->os_thread) + layout->thread_id,
			4);
		char *name =
			id && !intmap_get(names, id) ? read_name(walk, layout, heap, thread) : NULL;

		if (name)
			intmap_put_pointer(names, id, name);
		if (layout->next_thread)
			thread = hotspot_word(walk, thread + layout->next_thread);
	}
}

/* The collector may move objects as we read, so a name counts only if it is read twice. */
void hotspot_read_thread_names(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			       struct hotspot_heap *heap, struct intmap *names)
{
	SCOPED(intmap_deinit_and_free) struct intmap first = { 0 };
	SCOPED(intmap_deinit_and_free) struct intmap second = { 0 };

	if (!layout->has_threads || (!heap->name && !learn_heap(walk, layout, heap)))
		return;
	read_all(walk, layout, heap, &first);
	walker_read_afresh(&walk->base, 0, UINT64_MAX);
	read_all(walk, layout, heap, &second);
	intmap_for_each(slot, &first) {
		const char *again = intmap_get_pointer(&second, slot->key);

		if (again && !strcmp(again, intmap_slot_pointer(slot)))
			intmap_put_pointer(names, slot->key, xstrdup(again));
	}
}
