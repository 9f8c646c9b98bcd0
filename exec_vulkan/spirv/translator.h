/* What the parts of the translator share. Integers are unsigned in SPIR-V; the opcode carries the sign. */
#ifndef EXEC_VULKAN_SPIRV_TRANSLATOR_H
#define EXEC_VULKAN_SPIRV_TRANSLATOR_H

#include "bytecode/gpu/addresses.h"
#include "exec_vulkan/spirv/spirv.h"

typedef struct vks_value {
    vks_id id;                 /* the value, or its variable; for an array in a buffer, its address */
    vks_id hidden;             /* a constant, as vks_read_hidden gives it */
    bool is_variable;          /* a register without one assignment that dominates its uses */
    bool is_product;           /* of floats */
    bool is_written;           /* an array */
    const bc_gpu_input *input; /* or NULL */
} vks_value;

/* Each is for every instruction. */
typedef struct vks_hoisting {
    const bool *may_hoist; /* a load that would leave its loop, were it NonWritable */
    const bool *must_stay; /* a LOOP whose loads could leave the one around it, were it unrolled */
} vks_hoisting;

typedef struct vks_translator {
    vks_writer w;
    vks_section section; /* VKS_BODY, or VKS_PROLOGUE while that is being added to */
    const vks_source *source;
    const bc_code *code;
    const vks_profile *profile;
    vks_value *values;
    const bc_address *addresses; /* for each instruction */
    vks_id *places; /* for each access that is an anchor: its address, or its index in a variable */
    const bool *orders_buffers; /* for each barrier and fence */
    vks_hoisting hoisting;      /* only for a GPU */
    vks_id types[BC_SCALAR_LIMIT], read_only_blocks[BC_SCALAR_LIMIT];
    vks_id glsl, push_constants, hidden_zero, varying_zero, lane, thread, workgroup_id;
    vks_words globals;         /* every global variable */
    bool synchronises;         /* the code has a barrier or a fence */
    bool synchronises_buffers; /* and one of them orders buffers */
    bool may_have_no_lane;     /* a jump may have taken every lane away; see flow.c */
    uint32_t nesting;          /* how deep a driver's optimiser may make it */
} vks_translator;

/* values.c */

/* The type of a register or, for u8 and u16, of an element. */
vks_id vks_type(vks_translator *t, kvm_scalar type);
vks_id vks_vector_type(vks_translator *t, unsigned components); /* of u32 */
vks_id vks_pointer_type(vks_translator *t, SpvStorageClass storage, vks_id pointee);
vks_id vks_constant(vks_translator *t, kvm_scalar type, uint64_t bits);
vks_id vks_variable(vks_translator *t, SpvStorageClass storage, vks_id type);

static inline vks_id vks_u32(vks_translator *t, uint32_t value) {
    return vks_constant(t, KVM_U32, value);
}

/* An instruction that gives a scalar, and one of GLSL.std.450. */
#define VKS_OP(t, op, type, ...) \
    vks_result(&(t)->w, (t)->section, op, vks_type(t, type), VKS_OPERANDS(__VA_ARGS__))
#define VKS_GLSL(t, op, type, ...) VKS_OP(t, SpvOpExtInst, type, (t)->glsl, op, __VA_ARGS__)

/* A number as it is, but such that the driver cannot know its value, nor how it was made. */
vks_id vks_hide_always(vks_translator *t, kvm_scalar type, vks_id number);
/* The same, but only from a driver that misfolds. */
vks_id vks_hide(vks_translator *t, kvm_scalar type, vks_id number);

/* An integer as it is, but such that a driver must take it to differ between lanes. */
vks_id vks_vary(vks_translator *t, kvm_scalar type, vks_id integer);
/* A bool that is false in every real thread, though a driver cannot prove it. */
vks_id vks_is_past_workgroup(vks_translator *t);

/* Decides which registers are variables, and loads the inputs. */
void vks_prepare_values(vks_translator *t);
vks_id vks_read(vks_translator *t, bc_ref ref);
vks_id vks_read_hidden(vks_translator *t, bc_ref constant); /* hidden once, outside every loop */
void vks_write(vks_translator *t, bc_ref ref, vks_id value);

/* arithmetic.c: the result of a pure instruction. */
vks_id vks_compute(vks_translator *t, const bc_inst *inst);

/* barriers.c: for each instruction, whether it is a barrier or fence that must order accesses to buffers. */
const bool *vks_find_buffer_barriers(vks_translator *t);

/* hoisting.c */
vks_hoisting vks_find_hoisting(bc_arena *arena, const bc_code *code);

/* memory.c: these give the result, or 0 if there is none. */
vks_id vks_access(vks_translator *t, const bc_inst *inst);
vks_id vks_cooperate(vks_translator *t, const bc_inst *inst); /* barriers, fences and warps */

/* flow.c: every instruction, up to the function's last return. */
void vks_write_body(vks_translator *t);

#endif
