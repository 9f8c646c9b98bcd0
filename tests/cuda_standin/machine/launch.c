/* A launch's blocks and threads, and the order in which they run. */
#include "tests/cuda_standin/machine/machine.h"

#include <fenv.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

launch *launch_create(const launch_request *request) {
    launch *l = allocate_zeros(1, sizeof *l);
    l->request = *request;
    l->program = request->kernel->program;
    l->blocks_left = (uint64_t)request->grid[0] * request->grid[1] * request->grid[2];
    l->thread_count = request->block[0] * request->block[1] * request->block[2];
    return l;
}

uint64_t instruction_count;

void launch_free(launch *l) {
    instruction_count += l->executed;
    for (uint32_t i = 0; l->threads && i < l->thread_count; i++) free(l->threads[i].values);
    for (uint32_t i = 0; i < l->spare_count; i++) free(l->spare_frames[i]);
    free_used_regions(l);
    free(l->threads);
    free(l->shared);
    free(l->fresh_frame);
    free(l->request.parameters);
    free(l);
}

static const char *file_name(const program *p, uint32_t number) {
    for (size_t i = 0; i < p->file_count; i++)
        if (p->files[i].number == number) return p->files[i].name;
    return "";
}

bool refuse_thread(launch *l, const thread *t, result status, const char *format, ...) {
    if (l->status != SUCCESS) return false;
    char reason[MESSAGE_SIZE / 2], source[MESSAGE_SIZE / 4] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    const instruction *in = t->at;
    if (in->source_line)
        snprintf(source, sizeof source, " (%s:%u)", file_name(l->program, in->source_file), in->source_line);
    snprintf(l->message, MESSAGE_SIZE, "kernel %s, PTX line %u%s, block (%u, %u, %u), thread %u: %s: %s",
             l->request.kernel->name, in->line, source, l->block_index[0], l->block_index[1],
             l->block_index[2], t->index, in->mnemonic, reason);
    l->status = status;
    return false;
}

static uint64_t shared_size(const launch *l) {
    return l->request.kernel->space_size[SPACE_SHARED] + l->request.dynamic_shared;
}

/* A frame is the slots' values, then local memory, then the slots' marks. */
static void prepare(launch *l) {
    const kernel *k = l->request.kernel;
    size_t local_at = k->slot_count * sizeof(uint64_t), marks_at = local_at + k->space_size[SPACE_LOCAL];
    l->frame_size = marks_at + k->slot_count;
    uint64_t *values = allocate_zeros(l->frame_size, 1);
    l->fresh_frame = (uint8_t *)values;
    memset(l->fresh_frame + local_at, GARBAGE_BYTE, marks_at - local_at);
    for (size_t slot = 0; slot < k->slot_count; slot++) {
        values[slot] = k->slots[slot].value;
        l->fresh_frame[marks_at + slot] = k->slots[slot].is_undefined;
    }
    for (unsigned axis = 0; axis < 3; axis++) {
        values[SLOT_NTID + axis] = l->request.block[axis];
        values[SLOT_NCTAID + axis] = l->request.grid[axis];
    }
    values[SLOT_DYNAMIC_SHARED_SIZE] = l->request.dynamic_shared;
    l->threads = allocate_zeros(l->thread_count, sizeof(thread));
    l->shared = allocate_zeros(shared_size(l), 1);
}

static void start_thread(launch *l, thread *t) {
    const kernel *k = l->request.kernel;
    uint64_t *values = l->spare_count ? l->spare_frames[--l->spare_count] : allocate_zeros(l->frame_size, 1);
    t->values = memcpy(values, l->fresh_frame, l->frame_size);
    t->local = (uint8_t *)(values + k->slot_count);
    t->undefined = t->local + k->space_size[SPACE_LOCAL];
    uint32_t rest = t->index, lane = t->index % WARP_SIZE, own = 1U << lane;
    for (unsigned axis = 0; axis < 3; axis++) {
        values[SLOT_TID + axis] = rest % l->request.block[axis];
        values[SLOT_CTAID + axis] = l->block_index[axis];
        rest /= l->request.block[axis];
    }
    values[SLOT_LANEID] = lane;
    /* It names a place on the multiprocessor, not in the block. */
    values[SLOT_WARPID] = 63 - t->index / WARP_SIZE;
    values[SLOT_LANEMASK_EQ] = own;
    values[SLOT_LANEMASK_LT] = own - 1;
    values[SLOT_LANEMASK_LE] = own | (own - 1);
    values[SLOT_LANEMASK_GT] = ~(own | (own - 1));
    values[SLOT_LANEMASK_GE] = ~(own - 1);
}

static void put_last(launch *l, const thread *t) {
    l->ready[(l->first_ready + l->ready_count++) % MOST_THREADS] = (uint16_t)t->index;
}

void wake(launch *l, thread *t) {
    t->at++;
    l->first_ready = (l->first_ready + MOST_THREADS - 1) % MOST_THREADS;
    l->ready[l->first_ready] = (uint16_t)t->index;
    l->ready_count++;
}

static void start_block(launch *l) {
    uint64_t rest = --l->blocks_left;
    bool downward = rest % 2 == 0;
    for (unsigned axis = 0; axis < 3; axis++) {
        l->block_index[axis] = (uint32_t)(rest % l->request.grid[axis]);
        rest /= l->request.grid[axis];
    }
    memset(l->shared, GARBAGE_BYTE, shared_size(l));
    l->live_count = l->thread_count;
    for (uint32_t i = 0; i < l->thread_count; i++) {
        uint32_t index = downward ? l->thread_count - 1 - i : i;
        l->threads[index] = (thread){.at = l->request.kernel->code, .index = index};
        l->warps[index / WARP_SIZE].live |= 1U << index % WARP_SIZE;
        put_last(l, &l->threads[index]);
    }
}

static void run_next_thread(launch *l) {
    thread *t = &l->threads[l->ready[l->first_ready]];
    l->first_ready = (l->first_ready + 1) % MOST_THREADS;
    l->ready_count--;
    if (!t->values) start_thread(l, t);
    pause_reason reason = run_thread(l, t);
    uint64_t limit = l->request.instruction_limit;
    if (limit && l->executed > limit) {
        refuse_thread(l, t, ERROR_LAUNCH_TIMEOUT, "the launch ran past its limit of %" PRIu64 " instructions",
                      limit);
    } else if (reason == PAUSE_YIELDED) {
        put_last(l, t);
    } else if (reason == PAUSE_WAITING) {
        arrive(l, t);
    } else if (reason == PAUSE_EXITED) {
        l->spare_frames[l->spare_count++] = t->values;
        t->values = NULL;
        leave(l, t);
    }
}

result launch_run(launch *l, uint64_t instructions, char message[MESSAGE_SIZE]) {
    if (!l->threads) prepare(l);
    l->message = message;
    memset(l->recent_regions, 0, sizeof l->recent_regions);
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    uint64_t end = l->executed + instructions;
    while (l->status == SUCCESS && l->executed < end && (l->live_count || l->blocks_left)) {
        if (l->ready_count) {
            run_next_thread(l);
        } else if (l->live_count) {
            refuse_deadlock(l);
        } else {
            start_block(l);
        }
    }
    fesetenv(&callers);
    return l->status == SUCCESS && (l->live_count || l->blocks_left) ? ERROR_NOT_READY : l->status;
}
