/* Options in any position, as --name VALUE, --name=VALUE, -x VALUE or -xVALUE. */
#include "tools/common/options.h"

#include "tools/common/choices.h"

#include <string.h>

static int refuse_unknown(const option_reader *reader, const char *word) {
    bool one_dash = word[1] != '-';
    char name[64];
    snprintf(name, sizeof name, "%s%.*s", one_dash ? "-" : "", (int)strcspn(word, "="), word);
    say_error("unknown option '%s'", one_dash ? name + 1 : name);
    choices known = {.word = name};
    for (size_t i = 0; i < reader->count; i++) choices_add(&known, reader->table[i].name, NULL);
    if (!choices_suggest(&known)) say_hint("the options are %s; see '%s --help'", known.list, program_name);
    return OPTION_BAD;
}

/* `attached` becomes the value that is part of the word, if there is one. */
static bool matches(const option *candidate, char *word, char **attached) {
    size_t length = strlen(candidate->name);
    if (strncmp(word, candidate->name, length) == 0 && (word[length] == '\0' || word[length] == '=')) {
        *attached = word[length] ? word + length + 1 : NULL;
        return true;
    }
    *attached = word[2] ? word + 2 : NULL;
    return word[1] == candidate->letter && (candidate->value || !*attached);
}

static bool is_optional(const option *found) {
    return found->value && found->value[0] == '[';
}

static bool take_value(option_reader *reader, const option *found, char **value) {
    if (is_optional(found)) return true;
    if (!found->value) {
        if (*value) say_error("%s takes no value", found->name);
        return !*value;
    }
    if (!*value && *reader->next && strncmp(*reader->next, "--", 2) != 0) *value = *reader->next++;
    if (*value && **value) return true;
    if (found->letter)
        say_error("-%c (%s) needs a value: %s", found->letter, found->name, found->value);
    else
        say_error("%s needs a value: %s", found->name, found->value);
    return false;
}

int option_next(option_reader *reader, char **value) {
    if (*reader->next && !reader->options_ended && strcmp(*reader->next, "--") == 0) {
        reader->options_ended = true;
        reader->next++;
    }
    char *word = *reader->next;
    if (!word) return OPTION_END;
    reader->next++;
    if (reader->options_ended || word[0] != '-' || word[1] == '\0') {
        *value = word;
        return OPTION_OPERAND;
    }
    for (size_t i = 0; i < reader->count; i++)
        if (matches(&reader->table[i], word, value))
            return take_value(reader, &reader->table[i], value) ? (int)i : OPTION_BAD;
    return refuse_unknown(reader, word);
}

void options_print(const option *table, size_t count) {
    for (const option *row = table; row < table + count; row++) {
        char usage[64];
        snprintf(usage, sizeof usage, "%s%s%s", row->name, is_optional(row) ? "" : " ",
                 row->value ? row->value : "");
        if (row->letter)
            printf("  -%c, %-22s %s\n", row->letter, usage, row->help);
        else
            printf("      %-22s %s\n", usage, row->help);
    }
}

bool read_count(const char **text, uint64_t *count) {
    const char *start = *text;
    *count = 0;
    for (; **text >= '0' && **text <= '9'; ++*text) {
        unsigned digit = (unsigned)(**text - '0');
        *count = *count > (UINT64_MAX - digit) / 10 ? UINT64_MAX : *count * 10 + digit;
    }
    return *text != start;
}
