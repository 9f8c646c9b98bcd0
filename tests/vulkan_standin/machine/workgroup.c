/* What threads do together. Workgroups, subgroups and lanes each run last first. */
#include "tests/vulkan_standin/machine/machine.h"

#include <stdlib.h>
#include <string.h>

/* Which thread is further on, by the module's text and the trips of its loops. */
static int compare_progress(const thread *a, const thread *b) {
    for (uint32_t k = 0;; k++) {
        uint32_t x = k < a->depth ? a->loops[k].header : a->position,
                 y = k < b->depth ? b->loops[k].header : b->position;
        if (x != y || k == a->depth || k == b->depth) return (x > y) - (x < y);
        if (a->loops[k].trip != b->loops[k].trip) return a->loops[k].trip < b->loops[k].trip ? -1 : 1;
    }
}

static bool waits_for_subgroup(const module *m, const thread *t) {
    const uint32_t *inst = m->words + t->position;
    return !t->has_ended &&
           (opcode_of(inst) != SpvOpControlBarrier || t->values[inst[1]] != SpvScopeWorkgroup);
}

static void exchange(thread *lanes, uint32_t present, const uint32_t *inst) {
    uint64_t given[SUBGROUP_SIZE] = {0}, votes = 0;
    for (uint32_t k = 0; k < SUBGROUP_SIZE; k++) {
        if (present >> k & 1) given[k] = lanes[k].values[inst[4]];
        votes |= (given[k] & 1) << k;
    }
    for (uint32_t k = 0; k < SUBGROUP_SIZE; k++) {
        if (!(present >> k & 1)) continue;
        bool shuffles = opcode_of(inst) == SpvOpGroupNonUniformShuffle;
        uint64_t source = shuffles ? lanes[k].values[inst[5]] : k;
        if (source >= SUBGROUP_SIZE || !(present >> source & 1)) refuse("a shuffle from an absent lane");
        lanes[k].values[inst[2]] = shuffles ? given[source] : votes;
    }
}

/* Runs the instruction at which `first` waits, for all the lanes that are with it. */
static void run_subgroup_instruction(workgroup *g, thread *lanes, uint32_t count, const thread *first) {
    const uint32_t *inst = g->module->words + first->position;
    uint32_t present = 0;
    for (uint32_t k = 0; k < count; k++)
        present |= (uint32_t)(!lanes[k].has_ended && !compare_progress(&lanes[k], first)) << k;
    if (present != UINT32_MAX) refuse("only lanes 0x%08x come to a subgroup instruction", present);
    if (opcode_of(inst) == SpvOpControlBarrier)
        g->subgroup_barriers[first->number / SUBGROUP_SIZE]++;
    else
        exchange(lanes, present, inst);
    for (uint32_t k = 0; k < count; k++)
        if (present >> k & 1) lanes[k].position += length_of(inst);
}

/* Until each lane has ended or waits for the workgroup. */
static void run_subgroup(workgroup *g, thread *lanes, uint32_t count) {
    for (;;) {
        const thread *first = NULL;
        for (uint32_t k = count; k--;) {
            run_thread(g, &lanes[k]);
            if (waits_for_subgroup(g->module, &lanes[k]) &&
                (!first || compare_progress(&lanes[k], first) < 0))
                first = &lanes[k];
        }
        if (!first) return;
        run_subgroup_instruction(g, lanes, count, first);
    }
}

/* False once all have ended. */
static bool pass_barrier(workgroup *g, thread *threads) {
    const module *m = g->module;
    g->barriers++;
    for (uint32_t k = 1; k < m->threads; k++)
        if (threads[k].has_ended != threads->has_ended ||
            (!threads->has_ended && compare_progress(&threads[k], threads)))
            refuse("threads 0 and %u do not come to the same barrier", k);
    if (threads->has_ended) return false;
    for (uint32_t k = 0; k < m->threads; k++)
        threads[k].position += length_of(m->words + threads[k].position);
    return true;
}

static void run_workgroup(workgroup *g, thread *threads) {
    const module *m = g->module;
    memset(g->shared_memory, GARBAGE, m->shared_bytes);
    for (thread *t = threads; t < threads + m->threads; t++) {
        memset(t->private_memory, GARBAGE, m->private_bytes);
        t->position = m->ids[m->entry_label].position;
        t->depth = 0;
        t->has_ended = false;
    }
    do {
        for (uint32_t end = m->threads, first; end; end = first) {
            first = (end - 1) / SUBGROUP_SIZE * SUBGROUP_SIZE;
            run_subgroup(g, threads + first, end - first);
        }
    } while (pass_barrier(g, threads));
}

void run_dispatch(const module *m, const char *push_constants, const uint32_t groups[3]) {
    workgroup g = {.module = m,
                   .push_constants = push_constants,
                   .shared_memory = new_items(m->shared_bytes, 1),
                   .reads = new_items(m->shared_bytes, sizeof(touch)),
                   .writes = new_items(m->shared_bytes, sizeof(touch))};
    thread *threads = new_items(m->threads, sizeof *threads);
    for (uint32_t k = 0; k < m->threads; k++) {
        threads[k].number = k;
        threads[k].private_memory = new_items(m->private_bytes, 1);
        threads[k].values = malloc(m->id_count * sizeof(uint64_t));
        if (!threads[k].values) refuse("out of memory");
        memcpy(threads[k].values, m->initial_values, m->id_count * sizeof(uint64_t));
    }
    for (g.id[2] = groups[2]; g.id[2]--;)
        for (g.id[1] = groups[1]; g.id[1]--;)
            for (g.id[0] = groups[0]; g.id[0]--;) run_workgroup(&g, threads);
    for (uint32_t k = 0; k < m->threads; k++) {
        free(threads[k].private_memory);
        free(threads[k].values);
    }
    free(threads);
    free(g.shared_memory);
    free(g.reads);
    free(g.writes);
}
