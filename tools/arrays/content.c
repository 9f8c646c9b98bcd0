/* What a file holds, by its first bytes, so that a message can name it and say how to convert it. */
#include "tools/arrays/internal.h"

#include <string.h>

enum { TEXT_SAMPLE = 4096, SHORTEST_TEXT = 8 };

static const char PICTURE_HINT[] = "convert it to PNG";
static const char DATA_HINT[] = "load it in Python, and save one array with numpy.save";

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
static const struct {
    const char *magic;
    size_t size;
    content kind;
} signatures[] = {
    {MAGIC("\x93NUMPY"), {"a .npy file", "write npy:FILE to read it as one"}},
    {MAGIC("\x89PNG\r\n\x1a\n"), {"a PNG picture", "write png:FILE to read it as one"}},
    {MAGIC("PK\3\4"), {"a zip archive, such as .npz or .pt", DATA_HINT}},
    {MAGIC("\x89HDF\r\n\x1a\n"), {"an HDF5 file", DATA_HINT}},
    {MAGIC("MATLAB "), {"a MATLAB file", DATA_HINT}},
    {MAGIC("\x1f\x8b\x08\x08"), {"compressed with gzip", "unpack it first"}},
    {MAGIC("\xff\xd8\xff\xe0"), {"a JPEG picture", PICTURE_HINT}},
    {MAGIC("\xff\xd8\xff\xe1"), {"a JPEG picture", PICTURE_HINT}},
    {MAGIC("II*\0\x08\0\0\0"), {"a TIFF picture", PICTURE_HINT}},
    {MAGIC("MM\0*\0\0\0\x08"), {"a TIFF picture", PICTURE_HINT}},
    {MAGIC("GIF89a"), {"a GIF picture", PICTURE_HINT}},
};

static const content text = {
    "text, such as CSV",
    "convert it in Python: numpy.save('x.npy', numpy.loadtxt('x.csv', delimiter=',', dtype=...))"};

/* Raw numbers are often printable by chance, but hardly ever just these characters, with both kinds. */
static bool is_numeric_text(const unsigned char *bytes, size_t size) {
    bool has_digit = false, has_separator = false;
    for (size_t i = 0; i < size && i < TEXT_SAMPLE; i++) {
        if (!bytes[i] || !strchr("0123456789+-.eE,; \t\r\n", bytes[i])) return false;
        has_digit |= bytes[i] >= '0' && bytes[i] <= '9';
        has_separator |= bytes[i] == '\n' || bytes[i] == ',';
    }
    return size >= SHORTEST_TEXT && has_digit && has_separator;
}

static bool is_text(const unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size && i < TEXT_SAMPLE; i++)
        if (bytes[i] < ' ' && (bytes[i] < '\t' || bytes[i] > '\r')) return false;
    return size > 0;
}

static const content *by_signature(const unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++)
        if (size >= signatures[i].size && !memcmp(bytes, signatures[i].magic, signatures[i].size))
            return &signatures[i].kind;
    return NULL;
}

static const content *content_of(const unsigned char *bytes, size_t size) {
    const content *kind = by_signature(bytes, size);
    return !kind && is_text(bytes, size) ? &text : kind;
}

const content *content_unless_raw(const unsigned char *bytes, size_t size, kvm_scalar scalar) {
    const content *kind = by_signature(bytes, size);
    return !kind && kvm_scalar_size(scalar) > 1 && is_numeric_text(bytes, size) ? &text : kind;
}

bool content_refuse(const unsigned char *bytes, size_t size, const char *wanted, kvm_error *error) {
    const content *kind = content_of(bytes, size);
    array_set_error(error, KVM_ERROR_ARGUMENT, "not %s%s%s", wanted, kind ? ": it is " : "",
                    kind ? kind->name : "");
    if (kind) array_set_hint(error, "%s", kind->hint);
    return false;
}
