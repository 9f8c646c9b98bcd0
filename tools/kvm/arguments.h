/* Binds the command line's name=value words to an entry's parameters. */
#ifndef TOOLS_KVM_ARGUMENTS_H
#define TOOLS_KVM_ARGUMENTS_H

#include "tools/kvm/block_argument.h"
#include "tools/kvm/entry.h"

/* What an argument was read from. */
typedef struct input {
    char *path;        /* NULL if there was none */
    int picture_depth; /* 8 or 16 for a picture, else 0 */
    block_argument block;
} input;

/* Start from zeros. Each list has an item for each parameter. */
typedef struct arguments {
    const entry *callee;
    char **texts; /* NULL where the default holds */
    kvm_value *values;
    input *inputs;
} arguments;

/* Checks the names, and cuts each word at its '='. Reads no file. */
exit_status arguments_match(arguments *args, const entry *callee, const word_list *words);

exit_status arguments_load(arguments *args, kvm_vm *vm);

void arguments_release(arguments *args);

#endif
