/* A SPIR-V module, with what the interpreter must know about each id. It takes the module to be valid. */
#ifndef TESTS_VULKAN_STANDIN_MACHINE_MODULE_H
#define TESTS_VULKAN_STANDIN_MACHINE_MODULE_H

#include "tests/vulkan_standin/base.h"

#include <spirv/unified1/spirv.h>

/* A value has the `bits`, `size` and `storage` of its type. */
typedef struct definition {
    uint32_t bits;           /* a composite has 64: its first two components, which have 32 each */
    uint32_t size;           /* in memory; for a pointer, that of what it points to */
    SpvStorageClass storage; /* a pointer's */
    SpvBuiltIn builtin;      /* of a variable, and of a vector loaded from one; else 0 */
    uint32_t position;       /* a label's, in words */
} definition;

typedef struct module {
    uint32_t *words;
    uint32_t id_count, entry_label;
    definition *ids;
    uint64_t *initial_values; /* for each id: a constant's bits, a variable's offset, or garbage */
    uint32_t member_offsets[PUSH_CONSTANT_BYTES / sizeof(uint32_t)]; /* of the push constants */
    uint32_t member_count;
    uint32_t threads, shared_bytes, private_bytes;
    bool keeps_f32_subnormals, numbers_subgroups;
} module;

module *module_decode(const uint32_t *words, size_t count);
void module_free(module *m);

static inline SpvOp opcode_of(const uint32_t *inst) {
    return (SpvOp)(inst[0] & SpvOpCodeMask);
}

static inline uint32_t length_of(const uint32_t *inst) {
    return inst[0] >> SpvWordCountShift;
}

#endif
