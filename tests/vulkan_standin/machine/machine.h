/* The interpreter. Each thread runs alone until it needs others, so lanes are never in step by luck. */
#ifndef TESTS_VULKAN_STANDIN_MACHINE_MACHINE_H
#define TESTS_VULKAN_STANDIN_MACHINE_MACHINE_H

#include "tests/vulkan_standin/machine/module.h"

enum { MAX_LOOP_DEPTH = 256 };

typedef struct open_loop {
    uint32_t header, merge_label;
    uint64_t trip;
} open_loop;

typedef struct thread {
    uint32_t number;   /* its subgroup's, times 32, plus its lane */
    uint32_t position; /* of its next instruction */
    bool has_ended;
    uint64_t *values; /* for each id */
    char *private_memory;
    uint32_t depth;
    open_loop loops[MAX_LOOP_DEPTH];
} thread;

/* The last thread to read, or to write, some shared bytes. */
typedef struct touch {
    const thread *by;
    uint32_t barriers, subgroup_barriers;
    bool is_atomic;
} touch;

typedef struct region {
    char *bytes;
    uint64_t size;
} region;

typedef struct workgroup {
    const module *module;
    const char *push_constants;
    uint32_t id[3];
    char *shared_memory;
    touch *reads, *writes; /* for each shared byte at which an access has started */
    uint32_t barriers, subgroup_barriers[MAX_THREADS / SUBGROUP_SIZE]; /* passed so far */
    region last_used;
} workgroup;

/* workgroup.c: runs a dispatch to its end. */
void run_dispatch(const module *m, const char *push_constants, const uint32_t groups[3]);

/* thread.c: runs until the thread ends, or comes to a barrier or a subgroup instruction. */
void run_thread(workgroup *g, thread *t);

/* access.c. Only the first and last give a value that matters. */
uint64_t run_load(workgroup *g, const thread *t, const uint32_t *inst);
void run_store(workgroup *g, const thread *t, const uint32_t *inst);
uint64_t run_atomic(workgroup *g, const thread *t, const uint32_t *inst);
uint64_t run_access_chain(const workgroup *g, const thread *t, const uint32_t *inst);

/* integer.c and floating.c: false if the instruction is none of theirs. Bits above the result's are ignored.
 */
bool compute_integer(const module *m, const uint64_t *values, const uint32_t *inst, uint64_t *result);
bool compute_float(const module *m, const uint64_t *values, const uint32_t *inst, uint64_t *result);
uint64_t add_floats(const module *m, uint32_t bits, uint64_t a, uint64_t b);

/* driver/memory.c: the allocation that holds an address; its size is 0 if there is none. */
region find_allocation(uint64_t address);

static inline int64_t sign_extend(uint64_t value, uint32_t bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

/* The ids of an instruction's operands, which for GLSL.std.450 follow the set and the number. */
static inline const uint32_t *operands_of(const uint32_t *inst) {
    return inst + (opcode_of(inst) == SpvOpExtInst ? 5 : 3);
}

#endif
