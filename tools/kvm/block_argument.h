/* An argument that is a shader's block: read as the user holds it, and given back the same way.
 * A function that returns false has filled in `error`. */
#ifndef TOOLS_KVM_BLOCK_ARGUMENT_H
#define TOOLS_KVM_BLOCK_ARGUMENT_H

#include "tools/blocks/block.h"

#include <stdio.h>

/* What the argument was, which decides how it is saved. */
typedef enum block_form {
    FORM_OWN,     /* the parameter's own elements, which for most blocks are words */
    FORM_MEMBERS, /* a value for each member */
    FORM_NUMBERS, /* a plain array, of the shape of `kept` */
    FORM_RECORDS, /* a structured .npy file, which is `kept` */
    FORM_BYTES    /* a raw file, which is `kept`, that is not arranged as the parameter is */
} block_form;

/* Start from zeros. */
typedef struct block_argument {
    block shader; /* its `root` is NULL if the argument is an ordinary one */
    const kvm_param_info *param;
    unsigned readings;
    bool is_whole; /* the parameter's memory holds every member, and a whole number of elements */
    block_form form;
    array kept; /* the input, where it may be written. Its `data` is the held side */
    size_t header_size, file_size;
} block_argument;

/* Moves `text` past a prefix such as "packed:". */
bool block_argument_open(block_argument *arg, const kvm_param_info *param, const char **text,
                         kvm_error *error);
void block_argument_close(block_argument *arg);

/* These stand in for the readers of arrays/array.h, and give an array of the parameter's type. */
bool block_argument_zeros(block_argument *arg, const char *shape, array *values, kvm_error *error);
bool block_argument_list(block_argument *arg, const char *text, array *values, kvm_error *error);
bool block_argument_raw(block_argument *arg, const unsigned char *bytes, size_t size, const char *shape,
                        array *values, kvm_error *error);
bool block_argument_npy(block_argument *arg, const unsigned char *bytes, size_t size, array *values,
                        kvm_error *error);

/* `values` is the parameter's memory. */
bool block_argument_save(block_argument *arg, const array *values, bool as_npy, kvm_writer writer, void *user,
                         kvm_error *error);

#endif
