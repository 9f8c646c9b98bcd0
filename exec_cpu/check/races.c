#include "exec_cpu/check/races.h"

#include <stdio.h>

enum { CHUNK_ENTRIES = 1024 };

/* The entries behind each list's first, which lies in the cell. */
typedef struct chk_access_pool {
    BC_LIST(chk_access *) chunks;
    uint32_t used, free;
} chk_access_pool;

/* With fences, an access by every thread can matter. A cell's list keeps the newest few of each kind. The
 * older ones go to a backlog for that kind, which only the accesses that conflict with it have to read. */
enum { NEWEST_KEPT = 2 };

typedef struct backlog {
    uint32_t first;
    uint32_t room; /* for more entries, before it is swept */
} backlog;

void chk_watch_array(chk_launch *l, const chk_array *array, chk_memory *memory) {
    if (array->has_atomic_writes && l->program->has_fences) chk_reserve_releases(l, memory);
    if (!array->has_stores && !(array->has_atomic_writes && array->has_loads)) return;
    if (array->has_partial_accesses)
        memory->byte_shift = (unsigned)__builtin_ctz(bc_scalar_size(memory->value->type.scalar));
    uint64_t cells = memory->cells << memory->byte_shift;
    chk_reserve_pages(l, &memory->accesses, cells, sizeof(chk_access));
    if (l->order->threads) chk_reserve_pages(l, &memory->backlogs, cells, CHK_KIND_LIMIT * sizeof(backlog));
    if (!l->pool) l->pool = BC_NEW(l->arena, chk_access_pool, 1);
}

static chk_access *entry_at(const chk_access_pool *pool, uint32_t index) {
    return index ? &pool->chunks.at[index / CHUNK_ENTRIES][index % CHUNK_ENTRIES] : NULL;
}

static uint32_t new_entry(chk_launch *l, const chk_access *contents) {
    chk_access_pool *pool = l->pool;
    uint32_t index = pool->free;
    if (index) {
        pool->free = entry_at(pool, index)->next;
    } else {
        index = ++pool->used;
        if (!index) bc_throw(l->arena, KVM_ERROR_MEMORY);
        if (index / CHUNK_ENTRIES == pool->chunks.count)
            BC_PUSH(l->arena, pool->chunks, chk_take(l, CHUNK_ENTRIES, sizeof(chk_access)));
    }
    *entry_at(pool, index) = *contents;
    return index;
}

static void remove_entry(chk_access_pool *pool, uint32_t *link) {
    uint32_t index = *link;
    chk_access *entry = entry_at(pool, index);
    *link = entry->next;
    entry->next = pool->free;
    pool->free = index;
}

/* A cell's list, with any load that its first entry holds as an entry of its own. */
static chk_access *open_list(chk_launch *l, chk_access *newest) {
    if (!newest->holds_load) return newest;
    chk_access load = {
        .time = newest->time, .thread = newest->thread, .site = newest->next, .kind = CHK_LOAD};
    newest->next = new_entry(l, &load);
    newest->holds_load = false;
    return newest;
}

/* ---- Backlogs ---- */

/* One for each kind; or NULL if the cell has never needed one. */
static backlog *backlogs_of(chk_launch *l, chk_memory *memory, uint64_t cell) {
    bool has_page = memory->backlogs.pages && memory->backlogs.pages[cell / CHK_PAGE_CELLS];
    return has_page ? chk_item(l, &memory->backlogs, cell) : NULL;
}

/* A thread's newest entry stands for its older ones. The threads of a finished block that have released
 * nothing count as one, since only that block's barriers can order them. Returns how many entries stay. */
static uint32_t sweep(chk_launch *l, uint32_t *link, uint64_t live_from) {
    bool has_entry[BC_MAX_BLOCK_THREADS + 1];
    uint64_t last_block = UINT64_MAX;
    uint32_t count = 0;
    for (chk_access *entry; (entry = entry_at(l->pool, *link));) {
        uint64_t block = (uint64_t)entry->time >> l->order->block_shift;
        if (block != last_block) memset(has_entry, 0, l->program->threads + 1);
        last_block = block;
        uint32_t thread = chk_may_be_released(l, block, entry->thread) ? entry->thread : l->program->threads;
        if (has_entry[thread] || entry->time < live_from) {
            remove_entry(l->pool, link);
            continue;
        }
        has_entry[thread] = true;
        link = &entry->next;
        count++;
    }
    return count;
}

static void move_to_backlog(chk_launch *l, backlog *older, uint32_t *link, uint64_t live_from) {
    uint32_t index = *link;
    chk_access *entry = entry_at(l->pool, index);
    *link = entry->next;
    entry->next = older->first;
    older->first = index;
    if (!older->room--) older->room = sweep(l, &older->first, live_from);
}

/* ---- Reports ---- */

static const char *verb_of(const bc_inst *inst) {
    if (inst->op == BC_LOAD || inst->op == BC_STORE) return inst->op == BC_LOAD ? "loads it" : "stores to it";
    return inst->op == BC_ATOMIC_LOAD ? "loads it atomically" : "updates it atomically";
}

/* Whether `thread` has made the same load of the cell as the earlier access, as in `a[0] = a[0] + 1`. */
static bool has_loaded_too(const chk_launch *l, const chk_access *list, const chk_access *earlier,
                           uint32_t thread) {
    for (; list && list->time >= l->order->block_time; list = entry_at(l->pool, list->next))
        if (list->kind == CHK_LOAD && list->site == earlier->site && list->thread == thread) return true;
    return false;
}

static _Noreturn void report(chk_launch *l, const chk_step *step, chk_memory *memory, uint64_t cell,
                             uint32_t thread, const chk_access *earlier) {
    const bc_inst *other = l->program->sites.at[earlier->site]->inst;
    bool both_store = other->op == BC_STORE && step->inst->op == BC_STORE;
    char part[sizeof "byte 7 of "] = "";
    if (step->is_partial || l->program->sites.at[earlier->site]->is_partial)
        (void)snprintf(part, sizeof part, "byte %u of ",
                       (unsigned)cell & ((1U << memory->byte_shift) - 1) & 7);
    bc_fail(l->error, KVM_ERROR_TRAP, "a race on %s%s%s: %s %s here, and %s %s at %s", part,
            memory->value->kind == BC_SHARED_ARRAY ? "shared " : "",
            chk_name_cell(memory, cell >> memory->byte_shift).text, chk_name_thread(l, l->block, thread).text,
            verb_of(step->inst),
            chk_name_thread(l, (uint64_t)earlier->time >> l->order->block_shift, earlier->thread).text,
            both_store ? "stores another value" : verb_of(other),
            chk_name_place(l->program->kernel, other).text);
    chk_race race = {.earlier = l->program->sites.at[earlier->site],
                     .later = step,
                     .is_in_block = earlier->time >= l->order->block_time,
                     .is_in_warp = earlier->thread / CHK_WARP == thread / CHK_WARP,
                     .both_load = has_loaded_too(l, chk_item(l, &memory->accesses, cell), earlier, thread)};
    chk_suggest_fix(l, &race);
    chk_trap(l, step->inst, thread);
}

/* ---- The lists ---- */

#define KIND(name) (1U << CHK_##name)

/* For each kind of access, the earlier kinds that it races with. */
static const unsigned conflicts[] = {
    [CHK_LOAD] = KIND(STORE) | KIND(OLD_STORE) | KIND(ATOMIC_WRITE),
    [CHK_STORE] = KIND(LOAD) | KIND(OLD_STORE) | KIND(ATOMIC_LOAD) | KIND(ATOMIC_WRITE),
    [CHK_ATOMIC_LOAD] = KIND(STORE) | KIND(OLD_STORE),
    [CHK_ATOMIC_WRITE] = KIND(LOAD) | KIND(STORE) | KIND(OLD_STORE),
};

static bool is_ordered(chk_launch *l, chk_memory *memory, uint64_t cell, const chk_access *earlier,
                       uint32_t thread) {
    const chk_order *order = l->order;
    if (chk_is_ordered_in_block(order, earlier->time, earlier->thread, thread)) return true;
    if (!order->threads) return false;
    return chk_is_acquired(order, earlier->time, earlier->thread, thread) ||
           (earlier->kind == CHK_ATOMIC_WRITE &&
            chk_has_observed(l, memory, cell >> memory->byte_shift, earlier->time, thread));
}

/* Whether nothing but a barrier can order any access after both an unordered earlier one and `thread`'s. */
static bool stays_apart(const chk_order *order, const chk_access *earlier, uint32_t thread) {
    return !order->threads && (earlier->time < order->block_time || !order->warp_times ||
                               earlier->thread / CHK_WARP != thread / CHK_WARP);
}

/* All of a block is ordered after its last barrier, and no other block sees its shared arrays. */
static uint64_t oldest_live_time(const chk_launch *l, const chk_memory *memory) {
    return memory->value->kind == BC_SHARED_ARRAY ? l->order->barrier_time : 1;
}

/* Removes entries behind the newest: those that nothing can race with any more, and those that it or the
 * `witness` stands for. */
static void prune(chk_launch *l, chk_memory *memory, uint64_t cell, chk_access *newest, uint32_t witness) {
    uint64_t live_from = oldest_live_time(l, memory);
    uint32_t kept = 0;
    for (uint32_t *link = &newest->next, index; (index = *link);) {
        chk_access *entry = entry_at(l->pool, index);
        bool is_alike = entry->kind == newest->kind;
        if (entry->time < live_from ||
            (is_alike && (witness ? index != witness : is_ordered(l, memory, cell, entry, newest->thread))))
            remove_entry(l->pool, link);
        else if (is_alike && memory->backlogs.pages && ++kept >= NEWEST_KEPT)
            move_to_backlog(l, (backlog *)chk_item(l, &memory->backlogs, cell) + entry->kind, link,
                            live_from);
        else
            link = &entry->next;
    }
}

static void compare_with_backlogs(chk_launch *l, const chk_step *step, chk_memory *memory, uint64_t cell,
                                  uint32_t thread, chk_access_kind kind) {
    const backlog *backlogs = backlogs_of(l, memory, cell);
    CHK_EACH_BIT (earlier, backlogs ? conflicts[kind] : 0)
        for (const chk_access *entry = entry_at(l->pool, backlogs[earlier].first);
             entry && entry->time >= oldest_live_time(l, memory); entry = entry_at(l->pool, entry->next))
            if (!is_ordered(l, memory, cell, entry, thread)) report(l, step, memory, cell, thread, entry);
}

void chk_add_access(chk_launch *l, const chk_step *step, chk_memory *memory, uint64_t cell, uint32_t thread,
                    chk_access_kind kind) {
    const chk_order *order = l->order;
    chk_access *newest = open_list(l, chk_item(l, &memory->accesses, cell));
    uint64_t live_from = oldest_live_time(l, memory);
    uint32_t first = newest->time >= live_from ? new_entry(l, newest) : newest->next, witness = 0;
    *newest =
        (chk_access){.time = order->time, .thread = thread, .site = step->site, .kind = kind, .next = first};
    if (!first) return;
    for (uint32_t index = first; index; index = entry_at(l->pool, index)->next) {
        const chk_access *entry = entry_at(l->pool, index);
        if (entry->time < live_from) break;
        if (conflicts[kind] >> entry->kind & 1 && !is_ordered(l, memory, cell, entry, thread))
            report(l, step, memory, cell, thread, entry);
        if (entry->kind != kind || chk_is_ordered_in_block(order, entry->time, entry->thread, thread))
            continue;
        /* The oldest wins, since one of an earlier block stays unordered for good. */
        if (stays_apart(order, entry, thread)) witness = index;
    }
    compare_with_backlogs(l, step, memory, cell, thread, kind);
    newest->is_saturated = witness != 0;
    prune(l, memory, cell, newest, witness);
}

/* The cell's stores become old ones. They take the place of the older ones, all of which they come after. */
static void age_stores(chk_access_pool *pool, chk_access *entry, backlog *backlogs) {
    while (entry && entry->kind != CHK_STORE) entry = entry_at(pool, entry->next);
    if (!entry) return;
    if (backlogs) {
        while (backlogs[CHK_OLD_STORE].first) remove_entry(pool, &backlogs[CHK_OLD_STORE].first);
        backlogs[CHK_OLD_STORE] = backlogs[CHK_STORE];
        backlogs[CHK_STORE] = (backlog){0};
    }
    entry->kind = CHK_OLD_STORE;
    for (uint32_t *link = &entry->next; (entry = entry_at(pool, *link));) {
        if (entry->kind == CHK_OLD_STORE) {
            remove_entry(pool, link);
            continue;
        }
        if (entry->kind == CHK_STORE) entry->kind = CHK_OLD_STORE;
        link = &entry->next;
    }
}

bool chk_begin_store(chk_launch *l, const chk_step *step, chk_memory *memory, uint64_t cell, uint32_t thread,
                     bool changes_bits) {
    chk_access *newest = chk_item(l, &memory->accesses, cell);
    if (newest->kind == CHK_LOAD && !newest->next && newest->thread == thread &&
        newest->time == l->order->time && !backlogs_of(l, memory, cell)) {
        *newest = (chk_access){.time = newest->time,
                               .thread = thread,
                               .site = step->site,
                               .kind = CHK_STORE,
                               .holds_load = true,
                               .next = newest->site};
        return true;
    }
    if (changes_bits) age_stores(l->pool, open_list(l, newest), backlogs_of(l, memory, cell));
    return false;
}
