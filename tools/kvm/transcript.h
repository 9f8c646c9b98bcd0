/* A program's output, kept to be compared. */
#ifndef TOOLS_KVM_TRANSCRIPT_H
#define TOOLS_KVM_TRANSCRIPT_H

#include <stdbool.h>
#include <stddef.h>

/* Start from zeros, and free `text`. */
typedef struct transcript {
    char *text;
    size_t length, room;
    bool incomplete; /* memory ran out */
} transcript;

/* An on_output callback, whose `user` is the transcript. */
void transcript_add(void *user, const char *text, size_t length);

typedef struct line_difference {
    size_t number;      /* from 1 */
    char shown[2][256]; /* each side's line, or its part around the difference; "(no line)" past the end */
} line_difference;

/* Finds the first line in which two texts differ. False if there is none. */
bool texts_differ(const char *a, size_t a_length, const char *b, size_t b_length, line_difference *found);

#endif
