#include "bytecode/support/utf8.h"

#include <stdint.h>

size_t bc_utf8_size(const char *text, size_t length) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (!length) return 0;
    uint8_t first = (uint8_t)*text;
    if (first < 0x80) return 1;
    size_t size = first >= 0xf8 ? 0 : first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 0;
    if (!size || size > length) return 0;
    uint32_t point = first & (0x7fu >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        point = point << 6 | (text[i] & 0x3f);
    }
    return point < least[size] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000) ? 0 : size;
}

bool bc_is_utf8(const char *text, size_t length) {
    for (size_t size; length; text += size, length -= size) {
        size = bc_utf8_size(text, length);
        if (!size) return false;
    }
    return true;
}
