/* The state of a running launch.
 *
 * Blocks run one after another, last first. Within one, a thread runs alone until it waits for others, has
 * looped for a while, or ends, so threads are never in step unless an instruction makes them. */
#ifndef CUDA_STANDIN_MACHINE_MACHINE_H
#define CUDA_STANDIN_MACHINE_MACHINE_H

#include "tests/cuda_standin/machine/launch.h"

enum { WARP_SIZE = 32, REGION_CACHE_SIZE = 64 };

typedef struct thread {
    const instruction *at; /* its next instruction, or the one at which it waits */
    uint64_t *values;      /* its frame, which it has only from its start to its end */
    uint8_t *undefined;    /* for each slot: the value comes from something that nothing wrote */
    uint8_t *local;
    uint32_t index;   /* in the block */
    uint32_t members; /* of the warp instruction at which it waits */
    uint32_t trips;
    bool has_lost_a_race, is_at_barrier;
} thread;

typedef struct warp {
    uint32_t live, waiting; /* lanes */
} warp;

/* A region that the launch has touched. */
typedef struct used_region {
    region region;
    uint8_t *uses; /* two bits a byte: written, and read through the non-coherent cache; NULL if the kernel
                      never does that */
} used_region;

struct launch {
    launch_request request;
    const program *program;
    uint64_t blocks_left, executed;
    uint32_t block_index[3];

    thread *threads;
    uint32_t thread_count, live_count, barrier_count;
    warp warps[MOST_THREADS / WARP_SIZE];
    uint8_t *shared;

    uint16_t ready[MOST_THREADS]; /* a ring */
    uint32_t first_ready, ready_count;
    bool wakes_upward; /* flips at each release, so that neither order of lanes can be relied on */

    uint8_t *fresh_frame;
    size_t frame_size;
    void *spare_frames[MOST_THREADS];
    uint32_t spare_count;

    used_region *used_regions;
    size_t used_count;
    used_region recent_regions[REGION_CACHE_SIZE]; /* copies of those, by the instruction's line */
    result status;
    char *message;
};

/* launch.c */
/* Ends the launch with a message that names the thread and its instruction. Returns false. */
bool refuse_thread(launch *l, const thread *t, result status, const char *format, ...) PRINTF_LIKE(4, 5);
/* Lets a waiting thread go on, before all that are ready. */
void wake(launch *l, thread *t);

/* thread.c */
typedef enum pause_reason { PAUSE_YIELDED, PAUSE_WAITING, PAUSE_EXITED, PAUSE_REFUSED } pause_reason;
pause_reason run_thread(launch *l, thread *t);

/* access.c; each gives false after a refusal */
bool load(launch *l, thread *t);
bool store(launch *l, thread *t);
bool read_modify_write(launch *l, thread *t);

void free_used_regions(launch *l);

/* together.c */
void arrive(launch *l, thread *t);
void leave(launch *l, thread *t);
void refuse_deadlock(launch *l);

static inline void set_output(thread *t, unsigned number, uint64_t value, bool is_undefined) {
    t->values[t->at->out[number]] = value & t->at->result_mask;
    t->undefined[t->at->out[number]] = is_undefined;
}

static inline uint64_t input_value(const thread *t, unsigned number) {
    return t->values[t->at->in[number]];
}

static inline bool input_is_undefined(const thread *t, unsigned number) {
    return t->undefined[t->at->in[number]];
}

#endif
