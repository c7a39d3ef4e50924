/* One line for each entry. protobuf-c has no text format, but it describes its messages. */
#include "format/textproto.h"

#include "format/pprof_messages.h"

static void put_number(uint64_t value, bool is_signed, FILE *to)
{
	bool is_negative = is_signed && (int64_t)value < 0;
	char digits[24], *at = digits + sizeof(digits);

	value = is_negative ? -value : value;
	do
		*--at = (char)('0' + value % 10);
	while (value /= 10);
	if (is_negative)
		*--at = '-';
	fwrite_unlocked(at, 1, digits + sizeof(digits) - at, to);
}

/* Only ASCII is written, so the file is as safe in a terminal as it is in any protobuf parser. */
static void put_text(const char *text, FILE *to)
{
	putc_unlocked('"', to);
	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		if (*at == '"' || *at == '\\')
			putc_unlocked('\\', to);
		if (*at >= ' ' && *at <= '~')
			putc_unlocked(*at, to);
		else
			fprintf(to, "\\%03o", *at);
	}
	putc_unlocked('"', to);
}

static void put_fields(const ProtobufCMessage *message, char separator, FILE *to);

/* profile.proto has booleans, strings, messages and 64-bit numbers only. */
static void put_value(ProtobufCType type, const void *value, FILE *to)
{
	if (type == PROTOBUF_C_TYPE_MESSAGE) {
		fputs_unlocked("{ ", to);
		put_fields(*(ProtobufCMessage *const *)value, ' ', to);
		putc_unlocked('}', to);
	} else if (type == PROTOBUF_C_TYPE_STRING) {
		put_text(*(char *const *)value, to);
	} else if (type == PROTOBUF_C_TYPE_BOOL) {
		fputs_unlocked("true", to);
	} else {
		put_number(*(const uint64_t *)value, type == PROTOBUF_C_TYPE_INT64, to);
	}
}

static void put_field(const ProtobufCFieldDescriptor *field, const uint64_t *values, size_t count,
		      char separator, FILE *to)
{
	bool is_message = field->type == PROTOBUF_C_TYPE_MESSAGE,
	     is_list = !is_message && count > 1;

	for (size_t i = 0; i < count; i++) {
		if (!is_list || !i) {
			fputs_unlocked(field->name, to);
			fputs_unlocked(is_message ? " " : is_list ? ": [" : ": ", to);
		}
		put_value(field->type, &values[i], to);
		if (is_list)
			putc_unlocked(i + 1 < count ? ',' : ']', to);
		putc_unlocked(is_list && i + 1 < count ? ' ' : separator, to);
	}
}

static void put_fields(const ProtobufCMessage *message, char separator, FILE *to)
{
	const char *base = (const char *)message;

	for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		const void *member = base + field->offset;

		if (field->label == PROTOBUF_C_LABEL_REPEATED)
			put_field(field, *(void *const *)member,
				  *(const size_t *)(base + field->quantifier_offset), separator,
				  to);
		else if (field->type == PROTOBUF_C_TYPE_BOOL ? *(const protobuf_c_boolean *)member
							     : *(const uint64_t *)member != 0)
			put_field(field, member, 1, separator, to);
	}
}

static void put_part(const ProtobufCMessage *part, void *to)
{
	put_fields(part, '\n', to);
}

int textproto_write(const struct profile *profile,
		    __attribute__((unused)) const struct measure *measure, FILE *to,
		    __attribute__((unused)) struct error *err)
{
	fputs("# proto-file: profile.proto\n# proto-message: perftools.profiles.Profile\n", to);
	pprof_emit(profile, put_part, to);
	return 0;
}
