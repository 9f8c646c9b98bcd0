/* The part of scan_loops.c that is compiled for each ITEM. A row is a warp's 32 items, held in vectors. */

typedef ITEM FOR_ITEM(vector) __attribute__((vector_size(VECTOR_BYTES), aligned(ITEM_BYTES)));
#define VECTOR FOR_ITEM(vector)
#define LANES (VECTOR_BYTES / ITEM_BYTES)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `v` is declared */
#define ACROSS_ROW(v) UNROLLED for (unsigned v = 0; v < ROW / LANES; v++)

/* A shuffle's indices: each lane of an upper half takes the last of the lower half, and the others IDENTITY.
 */
#define PICK_1(half, k) ((k) & (half) ? ((k) & -(half)) - 1 : LANES + (k))
#define PICK_2(half, k) PICK_1(half, k), PICK_1(half, (k) + 1)
#define PICK_4(half, k) PICK_2(half, k), PICK_2(half, (k) + 2)
#define PICK_8(half, k) PICK_4(half, k), PICK_4(half, (k) + 4)
#if LANES == 16
#define PICKS(half) PICK_8(half, 0), PICK_8(half, 8)
#elif LANES == 8
#define PICKS(half) PICK_8(half, 0)
#elif LANES == 4
#define PICKS(half) PICK_4(half, 0)
#else
#define PICKS(half) PICK_2(half, 0)
#endif

/* `warp.scan`: in aligned groups of 2, 4, 8... each item of the upper half adds the lower half's total. */
INLINE void FOR_ITEM(add_up)(VECTOR *row) {
    const VECTOR none = IDENTITY - (VECTOR){0};
    ACROSS_ROW(v) {
        row[v] += __builtin_shufflevector(row[v], none, PICKS(1));
        if (LANES > 2) row[v] += __builtin_shufflevector(row[v], none, PICKS(2));
        if (LANES > 4) row[v] += __builtin_shufflevector(row[v], none, PICKS(4));
        if (LANES > 8) row[v] += __builtin_shufflevector(row[v], none, PICKS(8));
    }
    UNROLLED for (unsigned half = 1; half < ROW / LANES; half *= 2) {
        ACROSS_ROW(v) if (v & half) row[v] += row[(v & -half) - 1][LANES - 1];
    }
}

/* Scans whole rows on from `carried`, and returns their last sum. It prefetches `ahead`, row for row. */
static ITEM FOR_ITEM(scan_rows)(ITEM *items, size_t count, ITEM carried, bool is_exclusive,
                                const ITEM *ahead) {
    VECTOR row[ROW / LANES], next[ROW / LANES];
    if (!count) return carried;
    ACROSS_ROW(v) next[v] = ((const VECTOR *)items)[v];
    if (is_exclusive) items[0] = carried;
    for (size_t at = 0; at < count; at += ROW) {
        /* An exclusive scan stores each row one place on, over the first item of the next. */
        bool is_last = at + ROW == count;
        ACROSS_ROW(v) row[v] = next[v];
        if (!is_last) ACROSS_ROW(v) next[v] = ((const VECTOR *)(items + at + ROW))[v];
        UNROLLED for (unsigned k = 0; k < ROW; k += 64 / ITEM_BYTES) __builtin_prefetch(ahead + at + k, 0, 2);
        FOR_ITEM(add_up)(row);
        ACROSS_ROW(v) row[v] += carried;
        carried = row[ROW / LANES - 1][LANES - 1];
        ITEM spare[ROW], *sums = is_last && is_exclusive ? spare : items + at + is_exclusive;
        ACROSS_ROW(v)((VECTOR *)sums)[v] = row[v];
        if (sums == spare) memcpy(items + at + 1, spare, (ROW - 1) * sizeof(ITEM));
    }
    return carried;
}

static void FOR_ITEM(scan_stretch)(ITEM *items, size_t count, ITEM start, bool is_exclusive,
                                   const ITEM *ahead) {
    size_t whole = count - count % ROW;
    ITEM carried = FOR_ITEM(scan_rows)(items, whole, start, is_exclusive, ahead);
    if (whole == count) return;
    ITEM last[ROW] = {0};
    memcpy(last, items + whole, count % ROW * sizeof(ITEM));
    FOR_ITEM(scan_rows)(last, ROW, carried, is_exclusive, last);
    memcpy(items + whole, last, count % ROW * sizeof(ITEM));
}

/* Each lane's own sum, and then `warp.add`. */
static ITEM FOR_ITEM(total)(const ITEM *items, size_t count) {
    VECTOR row[ROW / LANES] = {{0}};
    for (size_t at = 0; at < count; at += ROW) ACROSS_ROW(v) row[v] += ((const VECTOR *)(items + at))[v];
    FOR_ITEM(add_up)(row);
    return row[ROW / LANES - 1][LANES - 1];
}

static void FOR_ITEM(take_stretches)(cpu_scanning *s, const kvm_job *job, uint32_t ticket) {
    size_t size = s->stretch, first = ticket * size * ROW, count = cpu_least(s->count - first, size * ROW);
    ITEM *items = (ITEM *)s->items + first, starts[ROW] = {0}, carried;
    /* Nothing starts from the total of the array's last stretch. */
    for (size_t k = 0; k < ROW && first + (k + 1) * size < s->count; k++)
        starts[k] = FOR_ITEM(total)(items + k * size, size);

    if (!cpu_await_carry(s, job, ticket)) return;
    memcpy(&carried, &s->carried, sizeof carried);
    carried = FOR_ITEM(scan_rows)(starts, ROW, carried, true, starts);
    memcpy(&s->carried, &carried, sizeof carried);
    atomic_store_explicit(&s->carried_to, ticket + 1, memory_order_release);

    /* Memory would be idle meanwhile, so it fetches what this thread will probably take next. */
    size_t gap = size * ROW * s->services->cpu_threads;
    const ITEM *ahead = first + gap + count <= s->count ? items + gap : items;
    for (size_t at = 0; at < count; at += size) FOR_ITEM(scan_stretch)
    (items + at, cpu_least(count - at, size), starts[at / size], s->is_exclusive, ahead + at);
}

#undef ITEM
#undef ITEM_BYTES
#undef IDENTITY
#undef FOR_ITEM
#undef VECTOR
#undef LANES
#undef PICKS
#undef ACROSS_ROW
