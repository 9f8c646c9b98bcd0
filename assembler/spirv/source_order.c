/* A compiler declares variables in the order of their first use. The order in which the author declared them
 * shows only in the source, which a module has if it was compiled with debug information. */
#include "assembler/spirv/resources.h"

#include <string.h>

static const char *behind_comment(const char *at) {
    if (at[1] == '/') return at + strcspn(at, "\r\n");
    const char *end = strstr(at + 2, "*/");
    return end ? end + 2 : at + strlen(at);
}

static void note_words(spv_importer *im, const char *at, uint32_t *count) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    while (*at) {
        size_t length = strspn(at, letters);
        if (length) {
            uint32_t *place = bc_map_slot(im->arena, &im->source_words, at, length);
            if (!*place) *place = ++*count;
            at += length;
        } else {
            at = at[0] == '/' && (at[1] == '/' || at[1] == '*') ? behind_comment(at) : at + 1;
        }
    }
}

uint32_t spv_place_in_source(spv_importer *im, const char *name) {
    uint32_t count = 0;
    BC_EACH (const char *const, text, im->unread_sources) note_words(im, *text, &count);
    im->unread_sources.count = 0;
    const uint32_t *place = name ? bc_map_find(&im->source_words, name, strlen(name)) : NULL;
    return place ? *place : 0;
}
