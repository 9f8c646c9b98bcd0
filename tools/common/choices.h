/* The right answers to a wrong word: the nearest one, and a list of them. */
#ifndef TOOLS_COMMON_CHOICES_H
#define TOOLS_COMMON_CHOICES_H

#include <stdbool.h>
#include <stddef.h>

/* Zero one, and set `word` if there is a wrong word to match. */
typedef struct choices {
    const char *word;
    char nearest[64];
    size_t nearest_distance;
    size_t count, listed;
    char list[4096];
} choices;

/* Lists the choice as "name", or as "name: detail" if `detail` is not NULL. */
void choices_add(choices *all, const char *name, const char *detail);

/* Hints at the nearest choice, and returns whether one was near enough. */
bool choices_suggest(const choices *all);

/* Hints at the nearest, then lists them: "the <plural> are ...". */
void choices_explain(const choices *all, const char *plural);

#endif
