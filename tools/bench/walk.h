/* The walk's directions and the kasm language's generator, for C, ISPC and OpenCL C.
 * The includer defines u32 and u64. */
#ifndef BENCH_WALK_H
#define BENCH_WALK_H

/* clang-format off */
#define DIRECTIONS {{1, 0, 0}, {-1, 0, 0}, {0, 1, 0}, {0, -1, 0}, {0, 0, 1}, {0, 0, -1}}
/* clang-format on */

/* The three languages have no suffix in common for a 64-bit literal. */
static inline u64 join(u32 high, u32 low) {
    return (u64)high << 32 | low;
}

/* rand.seed: SplitMix64's first output. Its low half is the generator's first word. */
static inline u64 seed_state(u32 seed, u32 stream) {
    u64 z = join(seed, stream) + join(0x9e3779b9u, 0x7f4a7c15u);
    z = (z ^ z >> 30) * join(0xbf58476du, 0x1ce4e5b9u);
    z = (z ^ z >> 27) * join(0x94d049bbu, 0x133111ebu);
    z ^= z >> 31;
    return z == 0 ? 1 : z;
}

#define ROTATE(x, count) ((x) << (count) | (x) >> (32 - (count)))

/* rand.u32: the output of xoroshiro64**, and the two words of its next state. */
static inline u32 random_word(u32 first) {
    u32 product = first * 0x9e3779bbu;
    return ROTATE(product, 5) * 5;
}

static inline u32 next_first(u32 first, u32 second) {
    u32 mixed = first ^ second;
    return ROTATE(first, 26) ^ mixed ^ mixed << 9;
}

static inline u32 next_second(u32 first, u32 second) {
    u32 mixed = first ^ second;
    return ROTATE(mixed, 13);
}

#endif
