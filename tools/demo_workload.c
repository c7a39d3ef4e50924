/* The program that tools/demo profiles: it makes up words, counts them and sorts them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORDS 40000
#define WORD_SIZE 8
#define SECONDS 3
#define STAGE __attribute__((noinline)) static

static char words[WORDS][WORD_SIZE];

static unsigned next_random(void)
{
	static unsigned long long state = 1;

	state = state * 6364136223846793005u + 1442695040888963407u;
	return state >> 33;
}

STAGE void invent_words(void)
{
	for (int i = 0; i < WORDS; i++)
		snprintf(words[i], WORD_SIZE, "%x", next_random() % 50000);
}

static int compare_words(const void *a, const void *b)
{
	return strcmp(a, b);
}

STAGE int count_distinct(void)
{
	int distinct = 1;

	qsort(words, WORDS, WORD_SIZE, compare_words);
	for (int i = 1; i < WORDS; i++)
		distinct += strcmp(words[i - 1], words[i]) != 0;
	return distinct;
}

STAGE void save_words(FILE *file)
{
	rewind(file);
	for (int i = 0; i < WORDS; i += 10) {
		fputs(words[i], file);
		fflush(file);
	}
}

int main(void)
{
	FILE *file = tmpfile();
	long distinct = 0;

	while (file && clock() < SECONDS * CLOCKS_PER_SEC) {
		invent_words();
		distinct += count_distinct();
		save_words(file);
	}
	return distinct == 0;
}
