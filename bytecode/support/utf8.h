/* Recognising UTF-8. */
#ifndef BYTECODE_SUPPORT_UTF8_H
#define BYTECODE_SUPPORT_UTF8_H

#include <stdbool.h>
#include <stddef.h>

/* The size of the character that starts `text`, or 0 if the bytes are none. */
size_t bc_utf8_size(const char *text, size_t length);

bool bc_is_utf8(const char *text, size_t length);

#endif
