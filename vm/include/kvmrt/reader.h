/* Reading the code of a .kbc file, for executors outside the library.
 *
 * A function is a list of values and a list of instructions, whose operands number the values. The code is as
 * it was written, with vectors, `for` and calls; <kvmrt/ops.def> gives each instruction's operands.
 *
 * A reader needs no VM, does not change once it is open, and may be used from any thread. What it points to
 * lives until it is closed. Its structs never change; a later release adds calls instead. */
#ifndef KVMRT_READER_H
#define KVMRT_READER_H

#include <kvmrt/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kvm_reader kvm_reader;

typedef enum kvm_opcode {
#define KVM_OP(name, number, mnemonic, signature, types, traits) KVM_OP_##name = (number),
#include <kvmrt/ops.def>
#undef KVM_OP
    KVM_OPCODE_LIMIT = 0x100
} kvm_opcode;

typedef enum kvm_code_value_kind {
    KVM_VALUE_REGISTER = 0, /* also a parameter or a counter */
    KVM_VALUE_CONSTANT = 1, /* a scalar: `bits` holds it, with zeros above */
    KVM_VALUE_BUILTIN = 2,  /* `bits` is a kvm_builtin */
    KVM_VALUE_TABLE = 3     /* `bits` is the table's number */
} kvm_code_value_kind;

/* The first five are u32x3, the others u32. */
typedef enum kvm_builtin {
    KVM_BUILTIN_GID = 0,
    KVM_BUILTIN_LID = 1,
    KVM_BUILTIN_BID = 2,
    KVM_BUILTIN_BDIM = 3,
    KVM_BUILTIN_GDIM = 4,
    KVM_BUILTIN_LANE = 5,
    KVM_BUILTIN_WARP = 6
} kvm_builtin;

typedef struct kvm_code_function {
    const char *name;
    kvm_function_kind kind;
    bool fast;
    uint32_t block[3];
    uint32_t value_count, instruction_count, param_count;
    const uint32_t *params; /* each parameter's value */
} kvm_code_function;

/* A vector is followed by one value for each component, of its own kind: `v.y` is value v + 2. */
typedef struct kvm_code_value {
    const char *name; /* empty if it has none */
    kvm_code_value_kind kind;
    kvm_type type;
    uint32_t component; /* 1 to 4 for a vector's x to w, else 0 */
    uint64_t bits;
} kvm_code_value;

typedef struct kvm_code_instruction {
    kvm_opcode opcode;
    uint32_t aux;
    const char *mnemonic;
    const char *text; /* of a `print` or an `assert`; else empty */
    uint32_t result_count, operand_count;
    const uint32_t *results, *operands;
} kvm_code_instruction;

typedef struct kvm_code_table {
    const char *name;
    kvm_type type;
    uint32_t shape[KVM_MAX_RANK];
    const void *data; /* packed elements, aligned to 8 bytes */
    size_t size;
} kvm_code_table;

/* Decodes and verifies the bytes, and keeps no pointer to them. A NULL allocator is the C library's.
 * KVM_ERROR_MODULE, KVM_ERROR_VERSION. */
KVM_API kvm_status kvm_reader_open(const void *bytes, size_t size, const kvm_allocator *allocator,
                                   kvm_reader **reader, kvm_error *error);
/* Accepts NULL. */
KVM_API void kvm_reader_close(kvm_reader *reader);

/* These return false, and fill in nothing, for a NULL pointer or a number past the last. */
KVM_API bool kvm_reader_function(const kvm_reader *reader, uint32_t function, kvm_code_function *out);
KVM_API bool kvm_reader_table(const kvm_reader *reader, uint32_t table, kvm_code_table *out);
KVM_API bool kvm_reader_value(const kvm_reader *reader, uint32_t function, uint32_t value,
                              kvm_code_value *out);
KVM_API bool kvm_reader_instruction(const kvm_reader *reader, uint32_t function, uint32_t instruction,
                                    kvm_code_instruction *out);
/* The file's name is relative to the main source's folder. A stripped module gives line 0. */
KVM_API bool kvm_reader_place(const kvm_reader *reader, uint32_t function, uint32_t instruction,
                              kvm_place *out);

#ifdef __cplusplus
}
#endif

#endif
