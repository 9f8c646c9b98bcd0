/* Reads a command line against a table of options. Unlike getopt_long it takes no abbreviations, so that
 * a new option can never change the meaning of an old command line. */
#ifndef TOOLS_COMMON_OPTIONS_H
#define TOOLS_COMMON_OPTIONS_H

#include "tools/common/messages.h"

typedef struct option {
    char letter;       /* or 0 */
    const char *name;  /* "--name" */
    const char *value; /* what its value is called; NULL if it takes none; "[=...]" if it may be left out */
    const char *help;
} option;

typedef struct option_reader {
    const option *table;
    size_t count;
    char **next;        /* ends with NULL */
    bool options_ended; /* by "--" */
} option_reader;

enum { OPTION_OPERAND = -1, OPTION_END = -2, OPTION_BAD = -3 };

/* Gives an index into the table or one of the above, and in `value` the option's value or the operand.
 * OPTION_BAD has been explained. */
int option_next(option_reader *reader, char **value);

void options_print(const option *table, size_t count);

/* Reads decimal digits and moves past them. False if there are none; UINT64_MAX if there are too many. */
bool read_count(const char **text, uint64_t *count);

#endif
