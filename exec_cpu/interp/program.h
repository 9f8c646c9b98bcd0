/* A kernel as the interpreter runs it.
 *
 * A batch of some hundred threads runs in lock step: one step does one instruction for all of them, a warp of
 * 32 lanes at a time, and skips the warps that have no active lane. Registers are arrays of lanes in a
 * frame that stays in the L1 cache. A value that is the same in every lane takes the room, and the time, of
 * one warp. A bool is one bit a lane, as masks are.
 *
 * A step may compute garbage in inactive lanes, and must not trust what it finds there. It runs only if some
 * lane is active. Since a block that has barriers is never cut, a barrier is no step at all. */
#ifndef EXEC_CPU_INTERP_PROGRAM_H
#define EXEC_CPU_INTERP_PROGRAM_H

#include "bytecode/lower.h"
#include "exec_cpu/interp/chain.h"
#include "exec_cpu/interp/series.h"
#include "exec_cpu/sums/terms.h"

#include <kvmrt/executor.h>

enum { WARP = BC_WARP_SIZE, MAX_WARPS = BC_MAX_BLOCK_THREADS / WARP };
enum { CPU_ALIGNMENT = 64 }; /* of the widest vector, and so of everything in a frame */

#define ALL_LANES UINT32_MAX

/* A set of the batch's lanes. */
typedef struct cpu_mask {
    uint32_t warps[MAX_WARPS];
    uint32_t live; /* bit w is set just if warps[w] is not 0 */
} cpu_mask;

typedef struct cpu_operand {
    uint32_t offset; /* in the frame */
    uint32_t varies; /* all ones if each warp has its own lanes; 0 if they all read the first's */
} cpu_operand;

/* What an array's operand holds. */
typedef struct cpu_array {
    char *data;
    uint64_t count;  /* of elements */
    bool is_private; /* no other thread of the machine sees it */
    bool is_sum;     /* so `data` is a cpu_terms */
} cpu_array;

typedef struct cpu_step cpu_step;
typedef struct cpu_batch cpu_batch;

/* Returns the next step, or NULL when the batch has ended. */
typedef const cpu_step *cpu_handler(const cpu_step *step, cpu_batch *batch);

struct cpu_step {
    cpu_handler *run;
    cpu_operand dst, a, b;
    union {
        cpu_operand c;
        uint32_t lane_size; /* of a chain, in bytes */
    };
    union {
        struct {
            int32_t jump, rejoin; /* relative; `rejoin` is where to go once no lane is active */
        };
        struct {
            uint16_t components,
                component;  /* of an access: a = index, b = added to it, c = array, dst = value */
            uint8_t stored; /* a kvm_scalar */
            bool is_local, prefetches;
            uint8_t pattern; /* the index's cpu_pattern */
        };
    };
    const bc_inst *inst;
    union {
        const cpu_operand *operands; /* all of the instruction's, where the four above are not enough */
        const cpu_link *links;       /* of a chain; NULL if they are in the frame, at `a` */
        uint32_t loan;               /* of a load that lends: where in the frame the link's operand is */
    };
};

/* How the threads of a launch are dealt into batches: several small blocks along x, or a block in several. */
typedef struct cpu_layout {
    uint32_t size[3]; /* of a block: the kernel's, or rows where it cannot tell; see cpu_choose_rows */
    uint32_t lanes;   /* a multiple of WARP */
    uint32_t blocks;  /* the most in a batch */
    uint32_t batches_per_block; /* more than 1 if a block is cut */
    /* For each lane of each of a block's batches: */
    const uint32_t *block, *thread; /* which of the batch's blocks, and which thread of it */
    const uint32_t *lid[3];
    const uint32_t *gid_x; /* counted from the batch's first block */
    const cpu_mask *masks; /* for each of a block's batches, the lanes that hold a thread */
} cpu_layout;

typedef enum cpu_input_kind {
    CPU_INPUT_CONSTANT, /* bits */
    CPU_INPUT_SCALAR,   /* param, detail: the component */
    CPU_INPUT_LENGTH,   /* param, detail: the dimension */
    CPU_INPUT_GDIM,     /* detail: the axis */
    CPU_INPUT_ARRAY,    /* param, detail: the rank */
    CPU_INPUT_BYTES,    /* data, bits: how many */
    CPU_INPUT_TABLE,    /* data, bits: the count */
    CPU_INPUT_OWN_ARRAY /* param: the data's offset in the frame, bits: the count */
} cpu_input_kind;

/* Something that the frame holds for a whole launch. */
typedef struct cpu_input {
    cpu_input_kind kind;
    kvm_scalar type;
    uint32_t offset, param, detail;
    uint64_t bits;
    const void *data;
} cpu_input;

/* A built-in that changes from batch to batch: table[lane] plus the batch's first gid or bid on an axis. */
typedef struct cpu_coordinate {
    cpu_operand to;
    const uint32_t *table;
    enum { CPU_FROM_ZERO, CPU_FROM_GID, CPU_FROM_BID } base;
    uint32_t axis;
} cpu_coordinate;

/* A shared or local array, which each batch starts by zeroing. */
typedef struct cpu_region {
    uint32_t offset, size, size_per_warp;
} cpu_region;

/* An array parameter whose only accesses are one order-free atomic. If it is short, the updates gather in the
 * frame, and reach it once for many batches. */
typedef struct cpu_tally {
    uint32_t array, totals; /* offsets in the frame */
    uint32_t param;
    bc_op op;
    bool repeats; /* a thread may update it many times */
} cpu_tally;

enum { TALLY_BYTES = 16 << 10 };

typedef struct cpu_program {
    const bc_kernel *kernel;
    const struct cpu_isa *isa;
    cpu_layout layout;
    bool may_use_rows;
    bool runs_series; /* its one step can take a cpu_series */
    BC_LIST(cpu_input) inputs;
    BC_LIST(cpu_coordinate) coordinates;
    BC_LIST(cpu_region) regions;
    BC_LIST(cpu_tally) tallies;
    BC_LIST(cpu_step) setup; /* what is the same for every batch */
    BC_LIST(cpu_step) steps;
    uint32_t masks_offset,
        masks_size; /* the lanes that wait in each open construct; all zeros between batches */
    uint32_t line_offset, line_size; /* room for a printed line */
    uint32_t frame_size;
} cpu_program;

struct cpu_batch {
    _Alignas(CPU_ALIGNMENT) cpu_mask active;
    char *frame;
    const cpu_program *program;
    uint32_t blocks;     /* in each batch of this launch */
    uint32_t first_lane; /* in the layout's tables */
    cpu_series series;
    kvm_job *job;
    cpu_terms *const *terms; /* this thread's, for each parameter that is a sum; or NULL */
    const kvm_services *services;
    kvm_error *error;
    kvm_status status;
};

/* Runs the body with `bit` as the number of each set bit in turn. */
#define EACH_BIT(bit, bits)                                                                             \
    for (uint32_t bit##_rest = (bits), bit = 0; /* NOLINT(bugprone-macro-parentheses): a declaration */ \
         bit##_rest && ((bit) = (uint32_t)__builtin_ctz(bit##_rest), true); bit##_rest &= bit##_rest - 1)

/* The warps for which a step computes its result. */
static inline uint32_t cpu_result_warps(const cpu_step *step, const cpu_batch *batch) {
    return step->dst.varies ? batch->active.live : 1;
}

/* The next step if `condition`, else the step's jump. The empty assembly makes it a real branch, which the
 * processor guesses and runs past, rather than a select that it must wait for. */
static inline const cpu_step *cpu_next_if(const cpu_step *step, bool condition) {
    if (!condition) return step + step->jump;
    __asm__ volatile("");
    return step + 1;
}

/* The empty assembly keeps a compiler from adding the frame's address again for every warp. */
static inline char *cpu_register(char *frame, cpu_operand operand) {
    char *start = frame + operand.offset;
    __asm__("" : "+r"(start));
    return start;
}

/* One warp's lanes of an operand, `size` bytes each. */
static inline void *cpu_lanes(char *frame, cpu_operand operand, uint32_t warp, size_t size) {
    return cpu_register(frame, operand) + ((size_t)warp * WARP * size & operand.varies);
}

/* One warp's bits of a bool. */
static inline uint32_t *cpu_bits(char *frame, cpu_operand operand, uint32_t warp) {
    return (uint32_t *)cpu_register(frame, operand) + (warp & operand.varies);
}

static inline const cpu_array *cpu_array_of(const cpu_step *step, const cpu_batch *batch) {
    return (const cpu_array *)(batch->frame + step->c.offset);
}

static inline uint64_t cpu_read_lane(char *frame, cpu_operand operand, kvm_scalar type, uint32_t warp,
                                     uint32_t lane) {
    if (type == KVM_BOOL) return *cpu_bits(frame, operand, warp) >> lane & 1;
    if (bc_is_64(type)) return ((const uint64_t *)cpu_lanes(frame, operand, warp, 8))[lane];
    return ((const uint32_t *)cpu_lanes(frame, operand, warp, 4))[lane];
}

static inline void cpu_write_lane(char *frame, cpu_operand operand, kvm_scalar type, uint32_t warp,
                                  uint32_t lane, uint64_t bits) {
    if (type == KVM_BOOL) {
        uint32_t *word = cpu_bits(frame, operand, warp);
        *word = (*word & ~(1u << lane)) | (uint32_t)bits << lane;
    } else if (bc_is_64(type)) {
        ((uint64_t *)cpu_lanes(frame, operand, warp, 8))[lane] = bits;
    } else {
        ((uint32_t *)cpu_lanes(frame, operand, warp, 4))[lane] = (uint32_t)bits;
    }
}

static inline void cpu_write_warp(char *frame, cpu_operand operand, kvm_scalar type, uint32_t warp,
                                  uint64_t bits) {
    if (type == KVM_BOOL) {
        *cpu_bits(frame, operand, warp) = -(uint32_t)bits;
    } else if (bc_is_64(type)) {
        uint64_t *lanes = cpu_lanes(frame, operand, warp, 8);
        for (unsigned lane = 0; lane < WARP; lane++) lanes[lane] = bits;
    } else {
        uint32_t *lanes = cpu_lanes(frame, operand, warp, 4);
        for (unsigned lane = 0; lane < WARP; lane++) lanes[lane] = (uint32_t)bits;
    }
}

/* Where a lane's scalar lies in an array, counted in scalars. A local array keeps each warp's lanes side by
 * side, so that lanes at one index touch consecutive memory. */
static inline uint64_t cpu_scalar_number(const cpu_step *step, const cpu_array *array, bool is_local,
                                         uint64_t element, uint32_t warp, uint32_t lane) {
    if (!is_local) return element * step->components + step->component;
    return ((warp * array->count + element) * step->components + step->component) * WARP + lane;
}

static inline kvm_scalar cpu_type_of(const cpu_batch *batch, bc_ref value) {
    return bc_scalar_of(&batch->program->kernel->code, value);
}

/* A kernel that knows its threads by `gid` alone can have blocks of any shape, and long rows walk through
 * memory in order. This is their length, a power of two. */
typedef uint32_t cpu_rows;
enum { CPU_OWN_BLOCKS = 0, CPU_LONGEST_ROWS = 512 };

/* The best for a launch, given the program with CPU_OWN_BLOCKS. */
cpu_rows cpu_choose_rows(const cpu_program *program, const kvm_job *job, uint32_t cores);

/* The key of a kernel's variant. */
typedef struct cpu_variant {
    bc_checks checks;
    cpu_rows rows;
    const struct bc_constants *constants; /* or NULL */
} cpu_variant;

/* Runs under bc_try, and fails as bc_lower_host does. The program and its kernel live in `arena`. */
cpu_program *cpu_compile(bc_arena *arena, const kvm_kernel_source *source, cpu_variant variant,
                         const struct cpu_isa *isa, kvm_error *error);

static inline uint32_t cpu_count_blocks(const cpu_layout *layout, const kvm_job *job, unsigned axis) {
    return (job->threads[axis] - 1) / layout->size[axis] + 1;
}

/* How many blocks each batch of a launch takes: fewer than it could, if cores would otherwise be idle. */
uint32_t cpu_blocks_in_batch(const cpu_program *program, const kvm_job *job, uint32_t cores);
uint64_t cpu_count_batches(const cpu_program *program, const kvm_job *job, uint32_t cores);

#endif
