/* Which format an array file's name stands for. */
#ifndef TOOLS_KVM_ARRAY_PATH_H
#define TOOLS_KVM_ARRAY_PATH_H

typedef enum array_format {
    FORMAT_UNSTATED, /* no extension */
    FORMAT_UNKNOWN,
    FORMAT_NPY,
    FORMAT_PNG,
    FORMAT_PNG8,
    FORMAT_PNG16,
    FORMAT_BIN
} array_format;

/* By a prefix such as "npy:", which `path` moves past, else by the extension. */
array_format array_format_of(const char **path);

#endif
