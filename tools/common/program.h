/* The source or module that a command line names, with its -D and -I. */
#ifndef TOOLS_COMMON_PROGRAM_H
#define TOOLS_COMMON_PROGRAM_H

#include "tools/common/files.h"

/* Words of the command line. Start from zeros, and free `items`. */
typedef struct word_list {
    char **items;
    size_t count;
} word_list;

exit_status word_list_add(word_list *list, char *word);

typedef struct program {
    const char *path; /* "-" is standard input */
    word_list defines, include_dirs;
    kvm_module *module;
} program;

/* Prints every diagnostic. */
exit_status program_load(program *code, kvm_vm *vm);

/* Refuses an output that would overwrite the program or one of its sources. Nothing goes under a source's
 * extension, but for a listing under .kasm. */
exit_status program_protect(const program *code, const output *out, bool is_listing);

/* Reports a failure of the program's run, quoting its source where that is at hand. */
void program_say_error(const program *code, const kvm_error *error);

void program_release(program *code);

#endif
