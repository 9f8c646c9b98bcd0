/* "Did you mean", by edit distance with transpositions, ignoring case. */
#include "tools/common/choices.h"

#include "tools/common/messages.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST = sizeof((choices *)0)->nearest - 1 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static bool alike(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    unsigned char cost[LONGEST + 1][LONGEST + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) cost[i][0] = (unsigned char)i;
    for (size_t j = 0; j <= b_length; j++) cost[0][j] = (unsigned char)j;
    for (size_t i = 1; i <= a_length; i++) {
        for (size_t j = 1; j <= b_length; j++) {
            size_t best = least(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = least(best, cost[i - 1][j - 1] + (alike(a[i - 1], b[j - 1]) ? 0U : 1U));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = least(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a_length][b_length];
}

static void weigh(choices *all, const char *name) {
    size_t word_length = strlen(all->word), name_length = strlen(name);
    if (word_length > LONGEST || name_length > LONGEST) return;
    size_t letters = word_length - strspn(all->word, "-");
    bool abbreviates = letters >= 3 && strncmp(all->word, name, word_length) == 0;
    size_t apart = abbreviates ? 0 : distance(all->word, word_length, name, name_length);
    if (apart > (letters + 1) / 3) return;
    if (all->nearest[0] && apart >= all->nearest_distance) return;
    memcpy(all->nearest, name, name_length + 1);
    all->nearest_distance = apart;
}

void choices_add(choices *all, const char *name, const char *detail) {
    if (all->word) weigh(all, name);
    if (all->count++ != all->listed) return;
    size_t used = strlen(all->list), room = sizeof all->list - used;
    int length = snprintf(all->list + used, room, "%s%s%s%s", used ? ", " : "", name, detail ? ": " : "",
                          detail ? detail : "");
    if (length >= 0 && (size_t)length < room)
        all->listed++;
    else
        all->list[used] = '\0';
}

bool choices_suggest(const choices *all) {
    if (all->nearest[0]) say_hint("did you mean '%s'?", all->nearest);
    return all->nearest[0] != '\0';
}

void choices_explain(const choices *all, const char *plural) {
    choices_suggest(all);
    if (all->count == 0)
        say_hint("there are no %s", plural);
    else if (all->listed < all->count)
        say_hint("the %s are %s and %zu more", plural, all->list, all->count - all->listed);
    else
        say_hint("the %s are %s", plural, all->list);
}
