/* What the library and the compiler program say to each other, and how compiled code is called.
 *
 * A request is all that shapes the code, and so is also its key in the cache. It holds no name or line: code
 * reports an instruction by its number, and the library knows the rest. */
#ifndef EXEC_CPU_NATIVE_PROTOCOL_H
#define EXEC_CPU_NATIVE_PROTOCOL_H

#include "bytecode/code.h"
#include "exec_cpu/interp/series.h"

enum {
    CPU_PROTOCOL_VERSION = 3,
    CPU_WIDEST_GROUP = 2 * BC_WARP_SIZE,   /* the lanes that the code takes at a time */
    CPU_SLOT_BYTES = CPU_WIDEST_GROUP * 8, /* so many of the widest type */
    CPU_FEWEST_SLOTS = 8,
    CPU_ARRAY_MARGIN = CPU_SLOT_BYTES, /* on each side of a shared array, for inactive lanes to touch */
    CPU_SMALL_TABLE = 32               /* the most elements of a table that is compiled into the code */
};

/* The slots for block instructions: each warp's total, the block's, the five steps of a scan, and each warp's
 * lanes. */
enum { CPU_SLOT_TOTALS, CPU_SLOT_RESULT, CPU_SLOT_STEPS, CPU_SLOT_WARPS = CPU_SLOT_STEPS + 5 };

/* What the compiler is to reply with. All but the first are text, for `kvm emit`. */
typedef enum cpu_product { CPU_MACHINE_CODE, CPU_PLAN, CPU_LLVM_IR, CPU_ASSEMBLY } cpu_product;

/* The machine that the code is for. LLVM splits what is too wide for its instructions. */
typedef struct cpu_target {
    uint8_t vector_lanes;   /* of 32 bits */
    uint8_t loop_registers; /* how many vectors a loop may carry from trip to trip */
    uint8_t has_mask_registers;
    uint8_t has_avx512, has_byte_permutes; /* the instructions that it may use, beyond AVX2 */
    uint8_t unused[3];
} cpu_target;

/* Followed by the values, the instructions, and then words. */
typedef struct cpu_request {
    uint32_t size, version;
    uint32_t value_count, inst_count, word_count;
    uint32_t param_count, params; /* in the words */
    uint32_t block[3];
    uint32_t lanes, blocks, batches_per_block; /* as in a cpu_layout */
    uint32_t threads; /* in the words: a bit for each lane of a block's batches that holds a thread */
    uint8_t has_whole_blocks, runs_series, unused[2];
    cpu_target target;
    uint32_t frame_size;
    /* In the frame: */
    uint32_t exchange;   /* slots for the operands of a cpu_helper, and then for its result */
    uint32_t collective; /* the slots for block instructions, the last being one for each warp */
    uint32_t product;    /* a cpu_product */
} cpu_request;

typedef struct cpu_request_value {
    uint64_t bits; /* as in a bc_value, but a table's counts its elements */
    /* In the frame, or 0: a parameter, `gdim`, a cpu_array, the elements of a shared or local array, or the
     * lanes of a register that outlives a barrier. */
    uint32_t place;
    uint32_t words; /* or BC_NONE: a built-in's offset in each lane, or a small table's scalars */
    uint8_t kind, component, scalar, components, rank, is_tally, is_sum, unused;
} cpu_request_value;

typedef struct cpu_request_inst {
    uint16_t op, dst_count, src_count, unused;
    uint32_t aux;      /* of a LEN: its place in the frame */
    uint32_t operands; /* in the words: results, then operands */
} cpu_request_inst;

/* Followed by code and constants that run at any address aligned to a page, or by the text that was asked
 * for; or, if `entry` is BC_NONE, by a message and its NUL. */
typedef struct cpu_reply {
    uint32_t size, entry; /* both count from the reply's start */
} cpu_reply;

/* Has the interpreter do an instruction, for those of the 64 lanes from `first_lane` on that are in `lanes`.
 * The operands are in the exchange slots, a bool as a bit for each lane. With no lanes, an atomic drains
 * its sum's list. */
typedef void cpu_helper(void *batch, uint32_t inst, uint32_t first_lane, uint64_t lanes);

/* Runs a series, or one batch if the request says so. `active` has a bit for each lane. Returns 1 if it was
 * stopped, else 0. */
typedef uint32_t cpu_entry(char *frame, const uint32_t *active, cpu_series *series, uint32_t first_lane,
                           const uint32_t *stop, void *batch, cpu_helper *helper);

#endif
