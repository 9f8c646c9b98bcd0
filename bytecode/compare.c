#include "bytecode/compare.h"

#include <string.h>

/* One of the two functions. Its registers are numbered again, from 1, as they are first met. */
typedef struct side {
    const bc_code *code;
    bc_map numbers;
    uint32_t count;
} side;

static uint32_t number_of(bc_arena *arena, side *s, bc_ref ref) {
    bc_ref whole = bc_whole(s->code, ref);
    uint32_t *number = bc_map_slot(arena, &s->numbers, &whole, sizeof whole);
    if (!*number) *number = ++s->count;
    return *number;
}

static bool same_values(bc_arena *arena, side *a, const bc_ref *in_a, side *b, const bc_ref *in_b,
                        uint32_t count) {
    for (uint32_t k = 0; k < count; k++) {
        const bc_value *x = &a->code->values.at[in_a[k]], *y = &b->code->values.at[in_b[k]];
        if (memcmp(&x->type, &y->type, sizeof x->type) != 0 || x->kind != y->kind ||
            x->component != y->component || x->kind == BC_TABLE || x->rows || y->rows)
            return false;
        if (x->kind == BC_REGISTER ? number_of(arena, a, in_a[k]) != number_of(arena, b, in_b[k])
                                   : x->bits != y->bits)
            return false;
    }
    return true;
}

static bool names_function(bc_op op) {
    return op == BC_CALL || op == BC_LAUNCH_THREADS || op == BC_LAUNCH_BLOCKS || op == BC_LAUNCH_COVER;
}

static bool same_headers(const bc_function *f, const bc_function *g) {
    return f->kind == g->kind && f->fast == g->fast && !memcmp(f->block, g->block, sizeof f->block) &&
           f->code.params.count == g->code.params.count && f->results.count == g->results.count &&
           f->code.insts.count == g->code.insts.count;
}

/* NOLINTNEXTLINE(misc-no-recursion): no function calls itself */
bool bc_same_function(bc_arena *arena, const bc_module *module_a, uint32_t a, const bc_module *module_b,
                      uint32_t b) {
    const bc_function *f = &module_a->functions.at[a], *g = &module_b->functions.at[b];
    side left = {.code = &f->code}, right = {.code = &g->code};
    bool is_same = same_headers(f, g) && same_values(arena, &left, f->code.params.at, &right,
                                                     g->code.params.at, f->code.params.count);
    for (uint32_t i = 0; is_same && i < f->code.insts.count; i++) {
        const bc_inst *x = &f->code.insts.at[i], *y = &g->code.insts.at[i];
        is_same = x->op == y->op && x->dst_count == y->dst_count && x->src_count == y->src_count &&
                  same_values(arena, &left, x->src, &right, y->src, x->src_count) &&
                  same_values(arena, &left, x->dst, &right, y->dst, x->dst_count) &&
                  (names_function(x->op) ? bc_same_function(arena, module_a, x->aux, module_b, y->aux)
                                         : x->aux == y->aux);
    }
    return is_same;
}
