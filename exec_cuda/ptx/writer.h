/* What the files of the PTX writer share.
 *
 * Each bytecode register is one PTX register, and the driver's compiler allocates the real ones. Instructions
 * come from templates, in which a semicolon starts the next instruction and these stand for something else:
 *
 *   $d  the result           $0 $1 $2  operands           $v  the last operand
 *   $t  the type (s32)       $b  its bits (b32)           $s  it as a signed integer (s32)
 *   $T  the result's type    $r  .rn, unless the kernel lets the compiler contract
 *   $m  a state space        $a  an address               $x  whatever else the writer has set
 *
 * %t, %w, %h and %q are scratch registers of 32, 64 and 16 bits, and a predicate. %aN holds the address that
 * instruction N has computed. */
#ifndef EXEC_CUDA_PTX_WRITER_H
#define EXEC_CUDA_PTX_WRITER_H

#include "bytecode/gpu/addresses.h"
#include "exec_cuda/ptx/ptx.h"

typedef enum ptx_space { PTX_GLOBAL, PTX_READ_ONLY, PTX_HOST, PTX_SHARED, PTX_LOCAL } ptx_space;
typedef enum ptx_bank { PTX_PREDICATES, PTX_WORDS, PTX_LONGS, PTX_BANKS } ptx_bank;

enum { PTX_OPERANDS = 3 };

typedef struct ptx_value {
    const char *text; /* a register or a literal; an array's register holds its address. NULL if unused */
    ptx_space space;  /* an array's */
    bool is_aligned;  /* an array, to its bc_gpu_array_alignment */
} ptx_value;

typedef struct ptx_writer {
    bc_arena *arena;
    const bc_gpu_kernel *kernel;
    const bc_code *code;
    const ptx_options *options;
    bc_buffer text;
    ptx_value *values;
    const bc_address *addresses; /* for each instruction */
    uint32_t registers[PTX_BANKS];
    bool has_hidden_zero; /* operations.c has declared it */

    /* What a template refers to. */
    const bc_inst *inst;
    kvm_scalar type;
    const char *space, *address, *extra;
    const char *replaced[PTX_OPERANDS]; /* where not NULL, written in place of that operand */
} ptx_writer;

#define PTX_PRINT(w, ...) bc_appendf((w)->arena, &(w)->text, __VA_ARGS__)

void ptx_write(ptx_writer *w, const char *pattern);

/* "u8", "s32", "pred"; a 16-bit float is "b16". */
const char *ptx_type_name(kvm_scalar type);

static inline bool ptx_has(const ptx_writer *w, unsigned capability) {
    return w->options->capability >= capability;
}

/* What the passes may leave to the functions below. */
bc_gpu_target ptx_target(const ptx_options *options);

/* The current instruction, which is neither flow nor an access. */
void ptx_write_operation(ptx_writer *w);

/* The current instruction, an access, and those after it that merge with it. Returns how many it wrote. */
unsigned ptx_write_access(ptx_writer *w);

/* Every instruction. */
void ptx_write_body(ptx_writer *w);

#endif
