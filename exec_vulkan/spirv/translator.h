/* What the parts of the translator share. Integers are unsigned in SPIR-V; the opcode carries the sign. */
#ifndef EXEC_VULKAN_SPIRV_TRANSLATOR_H
#define EXEC_VULKAN_SPIRV_TRANSLATOR_H

#include "exec_vulkan/spirv/spirv.h"

typedef struct spv_value {
    spv_id id;        /* the value, or its variable; for an array in a buffer, its address */
    bool is_variable; /* a register without one assignment that dominates its uses */
    bool is_product;  /* of floats */
    bool is_written;  /* an array */
} spv_value;

typedef struct spv_translator {
    spv_writer w;
    spv_section section; /* SPV_BODY, or SPV_PROLOGUE while that is being added to */
    const spv_source *source;
    const bc_code *code;
    const spv_profile *profile;
    spv_value *values;
    spv_id types[BC_SCALAR_LIMIT];
    spv_id glsl, push_constants, hidden_zero, workgroup_id;
    spv_words globals; /* every global variable */
    bool synchronises; /* the code has a barrier or a fence */
    uint32_t nesting;  /* how deep a driver's optimiser may make it */
} spv_translator;

/* values.c */

/* The type of a register or, for u8 and u16, of an element. */
spv_id spv_type(spv_translator *t, kvm_scalar type);
spv_id spv_vector_type(spv_translator *t, unsigned components); /* of u32 */
spv_id spv_pointer_type(spv_translator *t, SpvStorageClass storage, spv_id pointee);
spv_id spv_constant(spv_translator *t, kvm_scalar type, uint64_t bits);
spv_id spv_variable(spv_translator *t, SpvStorageClass storage, spv_id type);

static inline spv_id spv_u32(spv_translator *t, uint32_t value) {
    return spv_constant(t, KVM_U32, value);
}

/* An instruction that gives a scalar, and one of GLSL.std.450. */
#define SPV_OP(t, op, type, ...) \
    spv_result(&(t)->w, (t)->section, op, spv_type(t, type), SPV_OPERANDS(__VA_ARGS__))
#define SPV_GLSL(t, op, type, ...) SPV_OP(t, SpvOpExtInst, type, (t)->glsl, op, __VA_ARGS__)

/* An integer as it is, but such that a driver that misfolds cannot know it, nor a float made from it. */
spv_id spv_hide(spv_translator *t, kvm_scalar type, spv_id integer);

/* Decides which registers are variables, and loads the inputs. */
void spv_prepare_values(spv_translator *t);
spv_id spv_read(spv_translator *t, bc_ref ref);
void spv_write(spv_translator *t, bc_ref ref, spv_id value);

/* arithmetic.c: the result of a pure instruction. */
spv_id spv_compute(spv_translator *t, const bc_inst *inst);

/* memory.c: these give the result, or 0 if there is none. */
spv_id spv_access(spv_translator *t, const bc_inst *inst);
spv_id spv_cooperate(spv_translator *t, const bc_inst *inst); /* barriers, fences and warps */

/* flow.c: every instruction, up to the function's last return. */
void spv_write_body(spv_translator *t);

#endif
