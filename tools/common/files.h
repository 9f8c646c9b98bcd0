/* Reading a file whole, and writing one whole or not at all. "-" is standard input or output. */
#ifndef TOOLS_COMMON_FILES_H
#define TOOLS_COMMON_FILES_H

#include "tools/common/messages.h"

/* Reads at most `limit` bytes. The caller frees them. */
exit_status read_file(const char *path, size_t limit, unsigned char **bytes, size_t *size);

/* From the last dot of the last part of the path; else empty. */
const char *path_extension(const char *path);

/* The length of the path up to and with its last slash. */
size_t path_folder_length(const char *path);

/* A regular file is written under a temporary name beside it, then renamed. Anything else (a pipe, a
 * device, one of our descriptors) is a stream, and is written in place. Start from zeros. */
typedef struct output {
    const char *path; /* as the user wrote it */
    char *target;     /* with symbolic links followed */
    char *temporary;
    bool is_stream;
    int descriptor; /* the one that the path names, or -1 */
    FILE *file;
    int failure; /* the errno of the first write that failed */
} output;

/* Finds what it can against the path without changing anything. */
exit_status output_plan(output *out, const char *path);

/* Whether the output is the regular file at `path`, by whatever link or descriptor. */
bool output_replaces(const output *out, const char *path);
bool outputs_collide(const output *a, const output *b);

exit_status output_open(output *out);

/* A kvm_writer whose `user` is the output. output_close reports a failure. */
bool output_write(void *user, const void *bytes, size_t size);

exit_status output_close(output *out);
exit_status output_commit(output *out);

/* Removes what was not committed. */
void output_release(output *out);

#endif
