/* A stable radix sort that goes through memory about twice.
 *
 * All threads together split the items by the highest digit in which they differ, from the caller's arrays
 * into spare ones. Each bucket then fits a core's cache, where one thread sorts it by its next two digits,
 * the lower first. Few keys agree in all of those; the runs that do are sorted in turn. A bucket that is too
 * large for the cache is split again. */
#include "bytecode/support/error.h"
#include "exec_cpu/routines/radix.h"
#include "exec_cpu/routines/routines.h"

#include <string.h>

enum {
    SPLIT_BITS = 10, /* as many streams of writes as the L1 cache can follow */
    PASS_BITS = 11,
    PASSES = 2,
    MOST_INSERTED = 24,
    MOST_CACHED = 1 << 18,
    LEAST_STRETCH = 1 << 15, /* fewer items are not worth another thread */
    STRETCHES_PER_THREAD = 4,
    MOST_STRETCHES = 256,
    SAMPLE = 64,
    LINE = 64,
    ANY_WIDTH = 64
};

/* Items that belong between `first` and `end`, and are there in the caller's or in the spare arrays. */
typedef struct bucket {
    uint32_t first, end;
    bool is_in_spare;
} bucket;

typedef enum phase { WHOLE, MEASURE, COUNT, MOVE, FINISH } phase;

typedef struct stretch {
    cpu_ranks ranks;
    uint32_t places[1 << SPLIT_BITS]; /* counts at first */
} stretch;

typedef struct sort {
    const kvm_services *services;
    kvm_scratch memory; /* of all this */
    const cpu_radix *radix;
    kvm_scalar type;
    cpu_items sides[2]; /* the caller's, and the spare */

    uint32_t most_alone; /* of a bucket that one thread sorts */
    bucket *waiting;     /* the larger ones */
    uint32_t waiting_count;

    /* The bucket that is being split: */
    bucket split;
    cpu_digit digit;
    phase phase;
    atomic_uint next_ticket;
    uint32_t ticket_count, stretch_count, most_stretches;
    stretch stretches[];
} sort;

static unsigned width_of(uint64_t number) {
    return number ? 64 - (unsigned)__builtin_clzll(number) : 0;
}

/* ---- One thread ---- */

static void bring_home(const sort *s, bucket b) {
    if (!b.is_in_spare) return;
    const cpu_items *home = &s->sides[0], *spare = &s->sides[1];
    size_t count = b.end - b.first, key_size = bc_scalar_size(s->type), offset = b.first * key_size;
    memcpy(home->keys + offset, spare->keys + offset, count * key_size);
    if (home->values) memcpy(home->values + b.first, spare->values + b.first, count * sizeof *home->values);
}

/* Moves the items to the other side, in the order of a digit. */
static void distribute(const sort *s, const cpu_radix *radix, bucket b, cpu_digit digit, uint32_t *places) {
    radix->count(s->sides[b.is_in_spare], b.first, b.end, digit, places);
    for (uint32_t d = 0, place = b.first; d <= digit.mask; d++) {
        uint32_t count = places[d];
        places[d] = place;
        place += count;
    }
    radix->move(s->sides[b.is_in_spare], b.first, b.end, digit, places, s->sides[!b.is_in_spare]);
}

/* Every rank is less than 2^`width` above `base`. */
/* NOLINTNEXTLINE(misc-no-recursion): each level takes at least 10 of the 64 bits */
static void sort_alone(const sort *s, bucket b, uint64_t base, unsigned width, uint32_t *places) {
    uint32_t count = b.end - b.first;
    if (count <= MOST_INSERTED) {
        s->radix->insert(s->sides[b.is_in_spare], b.first, b.end, s->sides[0]);
        return;
    }
    unsigned most_bits = (unsigned)cpu_least(width_of(count), PASS_BITS);
    if (width > PASSES * most_bits) {
        cpu_ranks ranks = s->radix->measure(s->sides[b.is_in_spare], b.first, b.end);
        base = ranks.least;
        width = width_of(ranks.most - ranks.least);
    }
    unsigned taken = (unsigned)cpu_least(width, (uint64_t)PASSES * most_bits);
    unsigned passes = (unsigned)cpu_count_parts(taken, most_bits);
    const cpu_digit lowest = {.base = base, .shift = width - taken};
    cpu_digit digit = lowest;
    const cpu_radix *radix = cpu_radix_within(s->type, &digit, width);
    for (unsigned pass = 0; pass < passes; pass++, b.is_in_spare = !b.is_in_spare) {
        unsigned bits = (unsigned)cpu_count_parts(taken, passes);
        digit.mask = (1u << bits) - 1;
        distribute(s, radix, b, digit, places);
        digit.shift += bits;
    }
    bring_home(s, b);
    for (size_t first, end = b.first;
         lowest.shift && (first = s->radix->find_run(s->sides[0], end, b.end, lowest, &end)) < b.end;)
        sort_alone(s, (bucket){(uint32_t)first, (uint32_t)end, false}, 0, ANY_WIDTH, places);
}

/* ---- All threads ---- */

static uint32_t start_of_stretch(const sort *s, uint32_t number) {
    return s->split.first + (uint32_t)((uint64_t)(s->split.end - s->split.first) * number / s->stretch_count);
}

static bucket split_part(const sort *s, uint32_t d) {
    const uint32_t *ends = s->stretches[s->stretch_count - 1].places;
    return (bucket){d ? ends[d - 1] : s->split.first, ends[d], !s->split.is_in_spare};
}

static bool needs_splitting(const sort *s, bucket part) {
    return s->digit.shift && part.end - part.first > s->most_alone;
}

static void take_stretch(sort *s, uint32_t number) {
    stretch *own = &s->stretches[number];
    cpu_items from = s->sides[s->split.is_in_spare], to = s->sides[!s->split.is_in_spare];
    size_t first = start_of_stretch(s, number), end = start_of_stretch(s, number + 1);
    if (s->phase == MEASURE) own->ranks = s->radix->measure(from, first, end);
    if (s->phase == COUNT) s->radix->count(from, first, end, s->digit, own->places);
    if (s->phase == MOVE) s->radix->move(from, first, end, s->digit, own->places, to);
}

static kvm_status run(const kvm_job *job, void *state, void *scratch) {
    sort *s = state;
    for (uint32_t k; cpu_take_ticket(job, &s->next_ticket, s->ticket_count, &k);) {
        if (s->phase == WHOLE)
            sort_alone(s, s->split, 0, ANY_WIDTH, scratch);
        else if (s->phase != FINISH)
            take_stretch(s, k);
        else if (!needs_splitting(s, split_part(s, k)))
            sort_alone(s, split_part(s, k), s->digit.base + ((uint64_t)k << s->digit.shift), s->digit.shift,
                       scratch);
    }
    return KVM_OK;
}

static kvm_status end_phase(kvm_job *job, kvm_plan *plan, kvm_error *error);

static void begin_phase(sort *s, phase next, kvm_plan *plan) {
    s->phase = next;
    s->ticket_count = next == FINISH ? s->digit.mask + 1 : s->stretch_count;
    atomic_store_explicit(&s->next_ticket, 0, memory_order_relaxed);
    *plan = (kvm_plan){.pieces = cpu_least(s->ticket_count, s->services->cpu_threads),
                       .scratch_size = sizeof(uint32_t) << PASS_BITS,
                       .state = s,
                       .then = end_phase};
}

static cpu_digit highest_digit(uint64_t base, unsigned width) {
    unsigned bits = (unsigned)cpu_least(width, SPLIT_BITS);
    return (cpu_digit){.base = base, .shift = width - bits, .mask = (1u << bits) - 1};
}

static void begin_split(sort *s, bucket b, kvm_plan *plan) {
    s->split = b;
    s->stretch_count =
        (uint32_t)cpu_least(cpu_count_parts(b.end - b.first, LEAST_STRETCH), s->most_stretches);
    if (s->stretch_count == 1) {
        begin_phase(s, WHOLE, plan);
        return;
    }
    /* If a few keys already differ in the top bit, measuring the rest would tell nothing. */
    cpu_ranks few = s->radix->measure(s->sides[b.is_in_spare], b.first, b.first + SAMPLE);
    unsigned width = width_of(few.most - few.least);
    s->digit = highest_digit(0, width);
    begin_phase(s, width == 8 * bc_scalar_size(s->type) ? COUNT : MEASURE, plan);
}

static void choose_digit(sort *s) {
    cpu_ranks all = s->stretches[0].ranks;
    for (const stretch *part = s->stretches; part < s->stretches + s->stretch_count; part++) {
        if (part->ranks.least < all.least) all.least = part->ranks.least;
        if (part->ranks.most > all.most) all.most = part->ranks.most;
    }
    s->digit = highest_digit(all.least, width_of(all.most - all.least));
}

static void assign_places(sort *s) {
    for (uint32_t d = 0, place = s->split.first; d <= s->digit.mask; d++)
        for (stretch *part = s->stretches; part < s->stretches + s->stretch_count; part++) {
            uint32_t count = part->places[d];
            part->places[d] = place;
            place += count;
        }
}

static kvm_status end_phase(kvm_job *job, kvm_plan *plan, kvm_error *error) {
    sort *s = plan->state;
    (void)error;
    if (!cpu_is_stopped(job) && s->phase != WHOLE) {
        if (s->phase == MEASURE) choose_digit(s);
        if (s->phase == COUNT) assign_places(s);
        for (uint32_t d = 0; s->phase == FINISH && d <= s->digit.mask; d++)
            if (needs_splitting(s, split_part(s, d))) s->waiting[s->waiting_count++] = split_part(s, d);
        if (s->phase != FINISH)
            begin_phase(s, s->phase + 1, plan);
        else if (s->waiting_count)
            begin_split(s, s->waiting[--s->waiting_count], plan);
    }
    kvm_scratch memory = s->memory;
    if (!plan->pieces) s->services->return_scratch(&memory);
    return KVM_OK;
}

static kvm_status plan_sort(const kvm_services *services, const cpu_isa *isa, kvm_scalar type,
                            const kvm_job *job, kvm_plan *plan, kvm_error *error) {
    (void)isa;
    size_t count = job->args[0].shape[0], value_count = job->args[1].shape[0],
           key_size = bc_scalar_size(type);
    size_t stretches =
        cpu_least(cpu_least((uint64_t)services->cpu_threads * STRETCHES_PER_THREAD, MOST_STRETCHES),
                  cpu_count_parts(count, LEAST_STRETCH));
    size_t most_alone = cpu_least(cpu_count_parts(count, stretches), MOST_CACHED);
    if (most_alone < LEAST_STRETCH) most_alone = LEAST_STRETCH;
    size_t keys_at = sizeof(sort) + stretches * sizeof(stretch), values_at = keys_at + count * key_size;
    size_t waiting_at = values_at + value_count * sizeof(uint32_t);
    size_t size = waiting_at + count / most_alone * sizeof(bucket);
    kvm_scratch memory;
    kvm_status status = services->take_scratch(services, cpu_count_parts(size, LINE) * LINE, &memory, error);
    if (status == KVM_ERROR_MEMORY) bc_hint(error, "a sort needs room for a second copy of its arrays");
    if (status) return status;
    char *bytes = memory.bytes;
    sort *s = memory.bytes;
    *s = (sort){.services = services,
                .memory = memory,
                .type = type,
                .radix = cpu_radix_for(type),
                .sides = {{cpu_bytes_of(&job->args[0]), (uint32_t *)cpu_bytes_of(&job->args[1])},
                          {bytes + keys_at, value_count ? (uint32_t *)(bytes + values_at) : NULL}},
                .most_alone = (uint32_t)most_alone,
                .waiting = (bucket *)(bytes + waiting_at),
                .most_stretches = (uint32_t)stretches};
    begin_split(s, (bucket){0, (uint32_t)count, false}, plan);
    return KVM_OK;
}

const cpu_routine cpu_sort = {plan_sort, run};
