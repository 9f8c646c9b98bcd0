/* The target for array files and lists. An input is a byte each for the reader, the scalar type and the rank
 * and components, and then the file. What converts must survive being written and read again. */
#include "tests/fuzz/fuzz.h"
#include "tools/arrays/python_text.h"
#include "tools/blocks/block.h"

#include <stdlib.h>
#include <string.h>

enum { NPY, PNG, RAW, LIST, SHAPE, READERS };
enum { HEAD = 3, MOST_BYTES = 1 << 20, PNG_SIGNATURE = 8, CHUNK_FRAME = 12 };

static uint32_t crc_of(const unsigned char *bytes, size_t size) {
    uint32_t crc = ~0U;
    for (size_t bit = 0; bit < 8 * size; bit++)
        crc = crc >> 1 ^ ((crc ^ bytes[bit / 8] >> bit % 8) & 1 ? 0xedb88320 : 0);
    return ~crc;
}

/* So that mutations get past libpng's first check. */
static void mend_chunks(unsigned char *bytes, size_t size) {
    for (size_t at = PNG_SIGNATURE; at + CHUNK_FRAME <= size;) {
        uint32_t word;
        memcpy(&word, bytes + at, sizeof word);
        size_t length = __builtin_bswap32(word);
        if (length > size - at - CHUNK_FRAME) return;
        word = __builtin_bswap32(crc_of(bytes + at + sizeof word, length + sizeof word));
        at += length + CHUNK_FRAME;
        memcpy(bytes + at - sizeof word, &word, sizeof word);
    }
}

/* A raw file's first line, if it starts with a digit, is its shape. */
static bool read_raw(char *text, const unsigned char *bytes, size_t size, kvm_type type, array *values,
                     kvm_error *error) {
    char *line_end = *text >= '0' && *text <= '9' ? strchr(text, '\n') : NULL;
    if (!line_end) return raw_read(bytes, size, NULL, type, values, error);
    *line_end++ = '\0';
    return raw_read(bytes + (line_end - text), size - (size_t)(line_end - text), text, type, values, error);
}

static bool read_as(int reader, char *text, unsigned char *bytes, size_t size, kvm_type type, array *values,
                    kvm_error *error) {
    switch (reader) {
    case NPY: return npy_read(bytes, size, type, values, error);
    case PNG: mend_chunks(bytes, size); return image_read(bytes, size, type, values, error);
    case RAW: return read_raw(text, bytes, size, type, values, error);
    case LIST: return list_read(text, type, values, error);
    default: return shape_read(text, type, values, error);
    }
}

static void write_and_read_back(const array *values, kvm_type type) {
    fuzz_buffer file = {0};
    array again = {0};
    kvm_error error;
    uint64_t count;
    REQUIRE(npy_write(values, fuzz_append, &file, &error), &error);
    REQUIRE(npy_read((unsigned char *)file.bytes, file.size, type, &again, &error), &error);
    REQUIRE(again.axes == values->axes &&
                !memcmp(again.shape, values->shape, again.axes * sizeof *again.shape),
            NULL);
    size_t size = array_count(values) * kvm_scalar_size(values->scalar);
    if (again.scalar == values->scalar && size) REQUIRE(memcmp(again.data, values->data, size) == 0, NULL);
    array_release(&again);
    file.size = 0;
    if (image_suits(type, &error)) image_write(values, 8, fuzz_append, &file, &count, &error);
    free(file.bytes);
}

static void convert(const array *values, kvm_type type) {
    kvm_error error;
    uint64_t size, rounded;
    if (!array_fit(values, type, &size, &error) || size > MOST_BYTES || !values->data) return;
    void *converted = malloc(size ? size : 1);
    REQUIRE(converted, NULL);
    if (array_convert(values, (kvm_scalar)type.scalar, converted, &rounded, &error)) {
        uint32_t shape[KVM_MAX_RANK];
        for (unsigned axis = 0; axis < type.rank; axis++) shape[axis] = (uint32_t)values->shape[axis];
        array typed = array_of_type(type, shape, converted);
        write_and_read_back(&typed, type);
    }
    free(converted);
}

/* {uint n; struct {vec3 at; int8_t k;} items[];} */
static const kvm_layout component = {"", KVM_LAYOUT_SCALAR, .scalar = KVM_F32};
static const kvm_layout members[] = {{"at", KVM_LAYOUT_ARRAY, .length = 3, .stride = 4, .parts = &component},
                                     {"k", KVM_LAYOUT_SCALAR, .scalar = KVM_I8, .offset = 12}};
static const kvm_layout item = {"", KVM_LAYOUT_STRUCT, .length = 2, .parts = members};
static const kvm_layout whole[] = {{"n", KVM_LAYOUT_SCALAR, .scalar = KVM_U32},
                                   {"items", KVM_LAYOUT_ARRAY, .offset = 16, .stride = 16, .parts = &item}};
static const kvm_binding buffer = {KVM_STORAGE_BUFFER,
                                   .layout = {"", KVM_LAYOUT_STRUCT, .length = 2, .parts = whole}};

static bool fit_npy(block *b, const unsigned char *bytes, size_t size, array *values, kvm_error *error) {
    python_text fields = {0};
    uint64_t needed;
    if (!npy_read_any(bytes, size, b->type, values, &fields, error)) return false;
    if (!fields.next) return block_fit_numbers(b, values, READ_EITHER, error);
    return block_fit_records(b, (const char *)fields.next, (size_t)(fields.end - fields.next), values,
                             &needed, error) &&
           needed == size - (size_t)(values->data - bytes);
}

static void read_as_block(int reader, const char *text, const unsigned char *bytes, size_t size) {
    block b;
    array values;
    kvm_error error;
    unsigned char *memory = NULL;
    REQUIRE(block_open(&b, &(kvm_param_info){.type = {KVM_U32, 1, 1, KVM_IN}, .binding = &buffer}, &error),
            &error);
    if (reader == LIST) block_read_text(&b, text, READ_EITHER, &memory, &error);
    if (reader == NPY && fit_npy(&b, bytes, size, &values, &error)) {
        memory = malloc(block_size(&b, b.passed));
        REQUIRE(memory, NULL);
        block_copy(&b, BLOCK_HELD, values.data, b.passed, memory, NULL, &error);
    }
    free(memory);
    block_close(&b);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size <= HEAD) return 0;
    kvm_type type = {.scalar = bytes[1] % KVM_BF16 + 1,
                     .rank = bytes[2] % (KVM_MAX_RANK + 1),
                     .components = bytes[2] / (KVM_MAX_RANK + 1) % KVM_MAX_COMPONENTS + 1};
    if (type.rank ? type.scalar == KVM_BOOL : type.scalar > KVM_F64)
        return 0; /* the language has no such type */
    size -= HEAD;
    fuzz_buffer text = {0};
    fuzz_append(&text, bytes + HEAD, size);
    unsigned char *file = malloc(size);
    REQUIRE(file, NULL);
    memcpy(file, bytes + HEAD, size);

    read_as_block(bytes[0] % READERS, text.bytes, file, size);
    array values = {0};
    kvm_error error = {0};
    if (read_as(bytes[0] % READERS, text.bytes, file, size, type, &values, &error))
        convert(&values, type);
    else
        REQUIRE(error.message[0], NULL);
    array_release(&values);
    free(file);
    free(text.bytes);
    return 0;
}
