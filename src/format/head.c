#include "format/head.h"

#include "base/input.h"

static size_t line_length(struct bytes head)
{
	size_t length = 0;

	while (length < head.size && head.data[length] != '\n' && head.data[length] != '\r')
		length++;
	return length;
}

static struct bytes skip(struct bytes head, size_t size)
{
	return (struct bytes){ head.data + size, head.size - size };
}

void head_lines(struct bytes head, size_t max_count, text_list *lines)
{
	/* A byte order mark may have taken 3 bytes of a full head. */
	bool may_go_on = head.size >= INPUT_HEAD_SIZE - 3;

	for (size_t count = 0; head.size && count < max_count;) {
		size_t length = line_length(head), end = length;

		while (end < head.size && head.data[end] == '\r')
			end++;
		end += end < head.size && head.data[end] == '\n';
		if (length == head.size && may_go_on && count)
			return;
		char *line = xstrndup((const char *)head.data, length);

		text_plain_spaces(line, length);
		vec_push(lines, line);
		count += *skip_blanks(line) != '#';
		head = skip(head, end);
	}
}

static struct bytes skip_space(struct bytes head)
{
	while (head.size && *head.data <= ' ')
		head = skip(head, 1);
	return head;
}

struct bytes head_skip_comments(struct bytes head)
{
	for (head = skip_space(head); head.size; head = skip_space(head)) {
		if (*head.data != '#' && (head.size < 2 || memcmp(head.data, "//", 2) != 0))
			break;
		head = skip(head, line_length(head));
	}
	return head;
}

bool head_starts_json(struct bytes head, char bracket, const char *followers)
{
	head = head_skip_comments(head);
	if (!head.size || *head.data != (uint8_t)bracket)
		return false;
	head = head_skip_comments(skip(head, 1));
	return !head.size || strchr(followers, *head.data);
}

bool head_has_first_key(struct bytes head, const char *const *keys)
{
	if (!head_starts_json(head, '{', "\""))
		return false;
	head = head_skip_comments(skip(head_skip_comments(head), 1));
	for (; *keys; keys++) {
		AUTO_FREE char *quoted = xasprintf("\"%s\"", *keys);

		if (bytes_start_with(head, quoted))
			return true;
	}
	return false;
}
