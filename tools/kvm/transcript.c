/* Keeping output, and finding where two outputs part. */
#include "tools/kvm/transcript.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_BEFORE = 100, SHOWN_AFTER = 100 };

void transcript_add(void *user, const char *text, size_t length) {
    transcript *kept = user;
    if (kept->incomplete || length == 0) return;
    if (length > kept->room - kept->length) {
        size_t room = 2 * (kept->length + length);
        char *grown = realloc(kept->text, room);
        kept->incomplete = !grown;
        if (!grown) return;
        kept->text = grown;
        kept->room = room;
    }
    memcpy(kept->text + kept->length, text, length);
    kept->length += length;
}

static void show_line(char *shown, size_t size, const char *text, size_t length, size_t start, size_t at) {
    if (start == length) {
        snprintf(shown, size, "(no line)");
        return;
    }
    size_t first = at - start > SHOWN_BEFORE ? at - SHOWN_BEFORE : start, end = at;
    while (end < length && end < at + SHOWN_AFTER && text[end] != '\n') end++;
    snprintf(shown, size, "%s%.*s%s", first > start ? "..." : "", (int)(end - first), text + first,
             end < length && text[end] != '\n' ? "..." : "");
}

bool texts_differ(const char *a, size_t a_length, const char *b, size_t b_length, line_difference *found) {
    size_t at = 0, start = 0;
    found->number = 1;
    for (; at < a_length && at < b_length && a[at] == b[at]; at++) {
        if (a[at] != '\n') continue;
        found->number++;
        start = at + 1;
    }
    if (at == a_length && at == b_length) return false;
    show_line(found->shown[0], sizeof found->shown[0], a, a_length, start, at);
    show_line(found->shown[1], sizeof found->shown[1], b, b_length, start, at);
    return true;
}
