#include "format/perf_line.h"

#include <ctype.h>

#include "base/parse.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define MAX_WORDS 96
#define MAX_COMM 15
#define INLINED " (inlined)"

/* perf pads its columns, which tells numbers apart. These include the space before. */
#define PERIOD_WIDTH 11
#define ADDRESS_WIDTH 17
#define NAME_WIDTH 17

struct word {
	const char *text;
	size_t length;
	size_t width; /* with the white space before it */
	bool is_first;
};

struct words {
	struct word at[MAX_WORDS];
	int count;
};

static void split(const char *line, struct words *words)
{
	for (words->count = 0; words->count < MAX_WORDS; words->count++) {
		const char *start = line;

		while (*start == ' ' || *start == '\t')
			start++;
		const char *end = start;

		while (*end && *end != ' ' && *end != '\t')
			end++;
		if (end == start)
			return;
		words->at[words->count] =
			(struct word){ start, end - start, end - line, !words->count };
		line = end;
	}
}

static size_t count_digits(const char *text)
{
	size_t count = 0;

	while (text[count] >= '0' && text[count] <= '9')
		count++;
	return count;
}

static bool is_decimal(const struct word *word)
{
	return count_digits(word->text) == word->length;
}

static bool is_hex(const struct word *word)
{
	return word->length <= 16 && strspn(word->text, HEX_DIGITS) == word->length;
}

static bool is_address(const struct word *word)
{
	bool follows_empty_name = word->is_first && word->width > NAME_WIDTH &&
				  word->width < NAME_WIDTH + ADDRESS_WIDTH - 1 && is_decimal(word);

	return word->width >= ADDRESS_WIDTH && is_hex(word) && !follows_empty_name;
}

static bool is_event(const struct word *word)
{
	return word->text[word->length - 1] == ':' && isalpha((unsigned char)*word->text);
}

/* The number of its decimals, or 0 if it is no time. */
static size_t time_decimals(const struct word *word)
{
	size_t whole = count_digits(word->text);
	size_t decimals =
		whole && word->text[whole] == '.' ? count_digits(word->text + whole + 1) : 0;

	return whole + decimals + 2 == word->length && word->text[word->length - 1] == ':'
		       ? decimals
		       : 0;
}

static bool is_time(const struct word *word)
{
	return time_decimals(word);
}

static bool fits_in_comm(const struct words *words, int index)
{
	return words->at[index].text + words->at[index].length - words->at[0].text <= MAX_COMM;
}

/* The first such word, unless it could be part of the name and there is another. Else -1. */
static int find_field(const struct words *words, int limit, bool (*is)(const struct word *))
{
	int found = -1;

	for (int i = 0; i < limit && (found < 0 || fits_in_comm(words, found)); i++)
		if (is(&words->at[i]))
			found = i;
	return found;
}

static int find_time(const struct words *words)
{
	int found = find_field(words, words->count, is_time);

	if (found < 0 || found + 1 == words->count || time_decimals(&words->at[found]) >= 6 ||
	    !fits_in_comm(words, found))
		return found;
	return is_decimal(&words->at[found + 1]) || is_event(&words->at[found + 1]) ? found : -1;
}

/* perf has -1 for a task that is gone. Returns its length, or 0. */
static size_t parse_id(const char *text, int64_t *id)
{
	size_t sign = *text == '-', digits = count_digits(text + sign);

	if (!digits || digits > 10)
		return 0;
	*id = sign ? NO_ID : strtoll(text, NULL, 10);
	return sign + digits;
}

/* One number is the tid as perf prints by default, and the pid as other tools read it. */
static bool parse_ids(const struct word *word, int64_t *pid, int64_t *tid)
{
	int64_t first = 0, second = 0;
	size_t length = parse_id(word->text, &first);
	size_t more = length && word->text[length] == '/'
			      ? parse_id(word->text + length + 1, &second)
			      : 0;

	if (length + (more ? more + 1 : 0) != word->length)
		return false;
	*pid = first;
	*tid = more ? second : first;
	return true;
}

static bool parse_cpu(const struct word *word, int64_t *cpu)
{
	int64_t number = 0;

	if (word->length < 3 || *word->text != '[' || word->text[word->length - 1] != ']' ||
	    parse_id(word->text + 1, &number) != word->length - 2)
		return false;
	*cpu = number;
	return true;
}

static bool is_ids_or_cpu(const struct word *word)
{
	int64_t unused;

	return parse_ids(word, &unused, &unused) || parse_cpu(word, &unused);
}

static bool is_period(const struct words *words, int index)
{
	const struct word *word = &words->at[index], *before = index ? word - 1 : NULL;

	if (!is_decimal(word))
		return false;
	if (word->width + !index >= PERIOD_WIDTH && (index || word->width < 16))
		return true;
	return before && !fits_in_comm(words, index - 1) && is_ids_or_cpu(before);
}

/* Passes over the time of day and the flags of -F +misc. Returns how many words are left. */
static int skip_extras(const struct words *words, int count)
{
	const struct word *last = &words->at[count ? count - 1 : 0];

	if (count >= 2 && last->length >= 8 && last->text[2] == ':' && last->text[5] == ':' &&
	    strspn(last[-1].text, DIGITS "-") == 10)
		count -= 2;
	last = &words->at[count ? count - 1 : 0];
	if (count >= 2 && strspn(last->text, "KUHGgMESp") == last->length &&
	    text_starts_with(last->text + last->length, "   ") && is_ids_or_cpu(last - 1))
		count--;
	return count;
}

static void parse_task(const struct words *words, int count, struct perf_fields fields,
		       struct perf_header *header)
{
	count = skip_extras(words, count);
	if (count && (fields.has_cpus || !fits_in_comm(words, count - 1)) &&
	    parse_cpu(&words->at[count - 1], &header->cpu))
		count--;
	header->has_ids = count && fields.has_ids &&
			  parse_ids(&words->at[count - 1], &header->pid, &header->tid);
	count -= header->has_ids;
	if (count)
		header->comm =
			(struct span){ words->at[0].text, words->at[count - 1].text +
								  words->at[count - 1].length -
								  words->at[0].text };
}

/* A tracepoint's fields, or a data address, may come before it. */
static const char *find_frame(const struct words *words, int first)
{
	for (int i = words->count; i-- > first;)
		if (is_address(&words->at[i]))
			return words->at[i].text;
	if (first + 1 < words->count && is_hex(&words->at[first]) &&
	    text_ends_with(words->at[first].text, ")"))
		return words->at[first].text;
	return NULL;
}

static void take_event(const struct word *word, struct perf_header *header)
{
	header->event = (struct span){ word->text, word->length - 1 };
}

static void take_period(const struct word *word, struct perf_header *header)
{
	parse_fixed(word->text, word->length, 0, &header->period);
}

/* These return where the task's words end, and set where the rest starts. */

static int parse_timed(const struct words *words, int time, struct perf_header *header, int *rest)
{
	int next = time + 1;

	parse_fixed(words->at[time].text, words->at[time].length - 1, 9, &header->time_ns);
	if (next < words->count && is_decimal(&words->at[next]) &&
	    (!is_address(&words->at[next]) ||
	     (next + 1 < words->count && is_event(&words->at[next + 1]))))
		take_period(&words->at[next++], header);
	if (next < words->count && is_event(&words->at[next]))
		take_event(&words->at[next++], header);
	*rest = next;
	return time;
}

static int parse_untimed(const struct words *words, bool may_have_event, struct perf_header *header,
			 int *rest)
{
	int end = 0;

	while (end < words->count && !is_address(&words->at[end]))
		end++;
	int event = find_field(words, end, is_event);

	/* What follows an event is an address or a tracepoint's fields, and not the ids. */
	if (event >= 0 && event + 1 < end && fits_in_comm(words, event) &&
	    is_ids_or_cpu(&words->at[end - 1]))
		event = -1;
	if (event >= 0 && !may_have_event && fits_in_comm(words, event))
		event = -1;
	*rest = event >= 0 ? event + 1 : end;
	if (event >= 0)
		take_event(&words->at[end = event], header);
	if (end && is_period(words, end - 1))
		take_period(&words->at[--end], header);
	return end;
}

void perf_parse_header(const char *line, struct perf_fields fields, struct perf_header *header)
{
	struct words words;
	int rest;

	*header = (struct perf_header){
		.pid = NO_ID, .tid = NO_ID, .cpu = NO_ID, .time_ns = NO_ID, .period = NO_ID
	};
	if (perf_is_unindented_frame(line)) {
		header->frame = line;
		return;
	}
	split(line, &words);
	int time = find_time(&words);

	/* A name may come again in a tracepoint's fields. perf's own times have 6 or 9 decimals. */
	if (time >= 0 && !fields.has_times && time_decimals(&words.at[time]) < 6)
		time = -1;
	int end = time >= 0 ? parse_timed(&words, time, header, &rest)
			    : parse_untimed(&words, fields.has_events, header, &rest);

	parse_task(&words, end, fields, header);
	header->frame = find_frame(&words, rest);
}

static struct span trim(const char *start, const char *end)
{
	while (start < end && isblank((unsigned char)*start))
		start++;
	while (end > start && isblank((unsigned char)end[-1]))
		end--;
	return (struct span){ start, end - start };
}

static struct span without_offset(struct span span)
{
	const char *plus = memrchr(span.text, '+', span.length);
	const char *end = span.text + span.length;

	if (plus && plus > span.text && end - plus > 3 && text_starts_with(plus, "+0x") &&
	    plus + 3 + strspn(plus + 3, HEX_DIGITS) >= end)
		span.length = plus - span.text;
	return span;
}

/* Both symbols and paths may hold parentheses, and those of a path need not be in pairs. */
static const char *find_object(struct span rest)
{
	const char *end = rest.text + rest.length;
	int depth = 0;

	if (!rest.length || end[-1] != ')')
		return NULL;
	for (const char *at = end; at-- > rest.text;) {
		depth += (*at == ')') - (*at == '(');
		if (*at != '(' || depth)
			continue;
		if (isblank((unsigned char)at[-1]))
			return at;
		break;
	}
	const char *path = memmem(rest.text - 1, rest.length + 1, " (/", 3);

	return path ? path + 1 : NULL;
}

bool perf_parse_frame(const char *line, struct perf_frame *frame)
{
	const char *start = line + strspn(line, " \t");
	char *end;

	*frame = (struct perf_frame){ .address = strtoull(start, &end, 16) };
	if (!isxdigit((unsigned char)*start) || (*end && !isblank((unsigned char)*end)))
		return false;
	struct span rest = trim(end, end + strlen(end));
	const char *open = find_object(rest);

	if (open) {
		frame->is_inlined = text_starts_with(open, &INLINED[1]);
		if (!frame->is_inlined)
			frame->object = without_offset(trim(open + 1, rest.text + rest.length - 1));
		rest = trim(rest.text, open);
	}
	frame->symbol = without_offset(rest);
	if (frame->symbol.length < rest.length)
		frame->offset = strtoull(rest.text + frame->symbol.length, NULL, 16);
	return true;
}

bool perf_is_frame(const char *line)
{
	struct words words;

	if (*line != ' ' && !isxdigit((unsigned char)*line))
		return *line == '\t';
	/* An editor turns a frame's tab into spaces, or drops it. A header may start with either.
	 */
	split(line, &words);
	if (!words.count || !is_hex(&words.at[0]) || find_time(&words) >= 0)
		return false;
	if (words.count == 1)
		return *line == ' ' ? words.at[0].width > ADDRESS_WIDTH : words.at[0].length > 2;
	return !is_ids_or_cpu(&words.at[1]) && !is_address(&words.at[1]) &&
	       !(is_event(&words.at[1]) && !text_ends_with(line, ")"));
}

bool perf_is_unindented_frame(const char *line)
{
	struct perf_frame frame;

	return isxdigit((unsigned char)*line) && perf_parse_frame(line, &frame) &&
	       (frame.object.length || frame.is_inlined) && perf_is_frame(line);
}

bool perf_parse_source(const char *line, struct perf_source *source)
{
	bool is_indented = isblank((unsigned char)*line);

	if (is_indented ? !text_starts_with(line, "  ") || !line[2] || line[2] == ' '
			: !*line || perf_is_frame(line))
		return false;
	struct span rest = trim(line, line + strlen(line));
	struct words words;

	*source = (struct perf_source){ .is_inlined = text_ends_with(line, INLINED) };
	if (source->is_inlined && rest.length <= strlen(INLINED))
		return true;
	rest.length -= source->is_inlined ? strlen(INLINED) : 0;
	split(line, &words);
	if (!rest.length || find_time(&words) >= 0 || find_frame(&words, 1) ||
	    (!is_indented && words.count > 1 + source->is_inlined))
		return false;
	const char *end = rest.text + rest.length, *colon = memrchr(rest.text, ':', rest.length);

	/* Without a line, perf prints OBJECT[ADDRESS], SYMBOL+OFFSET or ??:0. */
	if (!colon || colon + 1 == end || colon + 1 + strspn(colon + 1, DIGITS "?") != end)
		return source->is_inlined || (words.count == 1 && strpbrk(rest.text + 1, "[+"));
	source->line = strtoll(colon + 1, NULL, 10);
	if (!text_starts_with(rest.text, "??"))
		source->file = (struct span){ rest.text, colon - rest.text };
	return true;
}
