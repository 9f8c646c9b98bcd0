/* A big-endian Patricia trie with counted references. It is at most 64 nodes deep. */
#include "exec_cpu/check/clocks.h"

struct chk_clock {
    uint64_t key; /* of a branch: any key below it */
    union {
        uint64_t time;
        chk_clock *sides[2]; /* a free node's first is the next one */
    };
    uint64_t references : 56;
    uint64_t height : 8; /* 0 for a leaf; else the keys of its sides first differ in bit `height - 1` */
};

static unsigned height_between(uint64_t a, uint64_t b) {
    return a == b ? 0 : 64 - (unsigned)__builtin_clzll(a ^ b);
}

static unsigned side_of(uint64_t key, unsigned height) {
    return key >> (height - 1) & 1;
}

uint64_t chk_clock_read(const chk_clock *clock, uint64_t key) {
    while (clock && clock->height) clock = clock->sides[side_of(key, clock->height)];
    return clock && clock->key == key ? clock->time : 0;
}

static chk_clock *retain(chk_clock *clock) {
    if (clock) clock->references++;
    return clock;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void release(chk_clocks *clocks, chk_clock *clock) {
    if (!clock || --clock->references) return;
    for (unsigned side = 0; clock->height && side < 2; side++) release(clocks, clock->sides[side]);
    clock->sides[0] = clocks->free;
    clocks->free = clock;
}

static chk_clock *new_node(chk_clocks *clocks, chk_clock contents) {
    chk_clock *node = clocks->free;
    if (node)
        clocks->free = node->sides[0];
    else
        node = chk_take(clocks->launch, 1, sizeof *node);
    *node = contents;
    node->references = 1;
    return node;
}

static bool has_sides(const chk_clock *clock, unsigned height, chk_clock *const sides[2]) {
    return clock->height == height && clock->sides[0] == sides[0] && clock->sides[1] == sides[1];
}

/* The part of a clock on one side of a branch that is at least as high as its own. */
static chk_clock *part_of(chk_clock *clock, unsigned height, unsigned side) {
    if (clock->height == height) return clock->sides[side];
    return side_of(clock->key, height) == side ? clock : NULL;
}

static chk_join *find_join(chk_clocks *clocks, const chk_clock *a, const chk_clock *b) {
    if (!clocks->joins) clocks->joins = chk_take(clocks->launch, 1 << CHK_JOIN_BITS, sizeof *clocks->joins);
    uint64_t hash = ((uintptr_t)a + UINT64_C(31) * (uintptr_t)b) * UINT64_C(0x9e3779b97f4a7c15);
    return &clocks->joins[hash >> (64 - CHK_JOIN_BITS)];
}

/* Gives a new reference. NOLINTNEXTLINE(misc-no-recursion) */
static chk_clock *join(chk_clocks *clocks, chk_clock *a, chk_clock *b) {
    if (!a || !b || a == b) return retain(a ? a : b);
    unsigned height = height_between(a->key, b->key);
    if (a->height > height) height = a->height;
    if (b->height > height) height = b->height;
    if (!height) return retain(a->time > b->time ? a : b);
    chk_join *cached = find_join(clocks, a, b);
    if (cached->a == a && cached->b == b) return retain(cached->result);
    chk_clock *sides[2];
    for (unsigned side = 0; side < 2; side++)
        sides[side] = join(clocks, part_of(a, height, side), part_of(b, height, side));
    chk_clock *same = has_sides(b, height, sides) ? b : has_sides(a, height, sides) ? a : NULL;
    for (unsigned side = 0; same && side < 2; side++) release(clocks, sides[side]);
    chk_clock *result =
        same ? retain(same)
             : new_node(clocks, (chk_clock){.key = a->key, .sides = {sides[0], sides[1]}, .height = height});
    chk_clock_assign(clocks, &cached->a, a);
    chk_clock_assign(clocks, &cached->b, b);
    chk_clock_assign(clocks, &cached->result, result);
    return result;
}

void chk_clock_join(chk_clocks *clocks, chk_clock **clock, chk_clock *other) {
    chk_clock *joined = join(clocks, *clock, other);
    release(clocks, *clock);
    *clock = joined;
}

void chk_clock_raise(chk_clocks *clocks, chk_clock **clock, uint64_t key, uint64_t time) {
    if (chk_clock_read(*clock, key) >= time) return;
    chk_clock *leaf = new_node(clocks, (chk_clock){.key = key, .time = time});
    chk_clock_join(clocks, clock, leaf);
    release(clocks, leaf);
}

void chk_clock_assign(chk_clocks *clocks, chk_clock **clock, chk_clock *other) {
    retain(other);
    release(clocks, *clock);
    *clock = other;
}
