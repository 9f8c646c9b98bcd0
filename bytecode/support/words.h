/* Lists of names with commas between, as targets and environment variables hold them:
 *
 *     for (bc_word word; (word = bc_next_word(&list)).length;)
 */
#ifndef BYTECODE_SUPPORT_WORDS_H
#define BYTECODE_SUPPORT_WORDS_H

#include <stdbool.h>
#include <string.h>

typedef struct bc_word {
    const char *at;
    int length; /* for "%.*s"; 0 at the end of the list */
} bc_word;

static inline bc_word bc_next_word(const char **list) {
    const char *at = *list + strspn(*list, ", ");
    *list = at + strcspn(at, ", ");
    return (bc_word){at, (int)(*list - at)};
}

static inline bool bc_word_is(bc_word word, const char *name) {
    return strlen(name) == (size_t)word.length && !memcmp(name, word.at, (size_t)word.length);
}

#endif
