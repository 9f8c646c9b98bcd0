/* Exact sums, so that a checked run gives the bits of any other. One thread adds, so no term has to wait. */
#include "exec_cpu/check/launch.h"
#include "exec_cpu/sums/long_integer.h"
#include "exec_cpu/sums/two_sum.h"

enum { MOST_LIMBS = 68 };

typedef struct total {
    double parts[2]; /* high and low */
    cpu_limb *rest;  /* what they cannot hold; or NULL */
    bool has_terms;
} total;

static bool holds_f64(const chk_memory *sum) {
    return sum->value->type.scalar == KVM_F64;
}

void chk_begin_sum(chk_launch *l, chk_memory *sum) {
    chk_reserve_pages(l, &sum->totals, sum->cells, sizeof(total));
}

static void add(chk_launch *l, total *t, double term, bool is_f64) {
    double rest = cpu_add_to_cell(t->parts, term, true);
    if (!cpu_matters(rest)) return;
    if (!t->rest) t->rest = chk_take(l, (uint64_t)cpu_count_limbs(is_f64), sizeof *t->rest);
    cpu_long_add(t->rest, rest, is_f64);
}

double chk_add_term(chk_launch *l, chk_memory *sum, uint64_t cell, double term) {
    total *t = chk_item(l, &sum->totals, cell);
    if (!t->has_terms) {
        uint64_t earlier = bc_load_scalar(sum->value->type.scalar, sum->bytes, cell);
        *t = (total){.parts = {-0.0}, .has_terms = true};
        add(l, t, holds_f64(sum) ? bc_f64(earlier) : bc_f32(earlier), holds_f64(sum));
    }
    double before = t->parts[0];
    add(l, t, term, holds_f64(sum));
    return before;
}

static double round_total(const total *t, bool is_f64) {
    if (!isfinite(t->parts[0]) || (t->parts[1] == 0 && !t->rest)) return t->parts[0];
    cpu_limb number[MOST_LIMBS] = {0};
    if (t->rest) memcpy(number, t->rest, (size_t)cpu_count_limbs(is_f64) * sizeof *number);
    cpu_long_add(number, t->parts[0], is_f64);
    cpu_long_add(number, t->parts[1], is_f64);
    return cpu_long_round(number, is_f64);
}

void chk_round_sum(chk_memory *sum) {
    for (uint64_t first = 0; first < sum->cells; first += CHK_PAGE_CELLS) {
        const total *page = (const total *)sum->totals.pages[first / CHK_PAGE_CELLS];
        for (uint64_t k = 0; page && k < CHK_PAGE_CELLS && first + k < sum->cells; k++) {
            if (!page[k].has_terms) continue;
            double rounded = round_total(&page[k], holds_f64(sum));
            bc_store_scalar(sum->value->type.scalar, sum->bytes, first + k,
                            holds_f64(sum) ? bc_f64_bits(rounded) : bc_f32_bits((float)rounded));
        }
    }
}
