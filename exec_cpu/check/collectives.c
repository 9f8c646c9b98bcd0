/* Warp and block instructions. Each acts on a *team*: the active threads of one warp, or of the block. */
#include "bytecode/marks.h"
#include "exec_cpu/check/nans.h"
#include "exec_cpu/check/order.h"

typedef struct team {
    uint32_t count;
    uint16_t threads[BC_MAX_BLOCK_THREADS];
    /* For each of those: the operand at first, and then the result. */
    uint64_t values[BC_MAX_BLOCK_THREADS];
} team;

/* The language's tree. The members in one half of a group are a range of the team. */
static void scan(team *t, bc_op op, kvm_scalar type) {
    for (unsigned half = 1; half <= (unsigned)(t->threads[0] ^ t->threads[t->count - 1]); half *= 2)
        for (unsigned k = 1; k < t->count; k++) {
            if ((t->threads[k] ^ t->threads[k - 1]) / half != 1) continue;
            uint64_t lower_total = t->values[k - 1];
            for (unsigned upper = t->threads[k] / half; k < t->count && t->threads[k] / half == upper; k++)
                t->values[k] = bc_eval(op, type, type, lower_total, t->values[k], 0);
        }
}

static void give_all(team *t, uint64_t value) {
    for (uint32_t k = 0; k < t->count; k++) t->values[k] = value;
}

static void reduce(team *t, bc_op op, kvm_scalar type) {
    scan(t, op, type);
    give_all(t, t->values[t->count - 1]);
}

static uint32_t lanes_holding(const chk_launch *l, const chk_step *step, const team *t, uint64_t value) {
    uint32_t lanes = 0;
    for (uint32_t k = 0; k < t->count; k++)
        lanes |= (uint32_t)(*chk_at(l, step->src[0], t->threads[k]) == value) << t->threads[k] % CHK_WARP;
    return lanes;
}

static uint32_t shuffle_source(const chk_launch *l, const chk_step *step, uint32_t thread) {
    uint64_t lane = *chk_at(l, step->src[1], thread);
    bool is_active = lane < CHK_WARP && l->active.warps[thread / CHK_WARP] >> lane & 1;
    return is_active ? thread / CHK_WARP * CHK_WARP + (uint32_t)lane : thread;
}

static void find_results(const chk_launch *l, const chk_step *step, team *t) {
    bc_op op = step->inst->op;
    if (op == BC_WARP_ALL || op == BC_BLOCK_ALL) reduce(t, BC_AND, KVM_BOOL);
    if (op == BC_WARP_ANY || op == BC_BLOCK_ANY) reduce(t, BC_OR, KVM_BOOL);
    if (op == BC_WARP_ADD || op == BC_BLOCK_ADD) reduce(t, BC_ADD, step->type);
    if (op == BC_WARP_MIN || op == BC_BLOCK_MIN) reduce(t, BC_MIN, step->type);
    if (op == BC_WARP_MAX || op == BC_BLOCK_MAX) reduce(t, BC_MAX, step->type);
    if (op == BC_WARP_SCAN || op == BC_BLOCK_SCAN) scan(t, BC_ADD, step->type);
    if (op == BC_BLOCK_FIRST) give_all(t, t->values[0]);
    if (op == BC_WARP_BALLOT) give_all(t, lanes_holding(l, step, t, true));
    if (op == BC_WARP_ACTIVE) give_all(t, l->active.warps[t->threads[0] / CHK_WARP]);
    for (uint32_t k = 0; op == BC_WARP_MATCH && k < t->count; k++)
        t->values[k] = lanes_holding(l, step, t, t->values[k]);
    for (uint32_t k = 0; op == BC_WARP_SHFL && k < t->count; k++)
        t->values[k] = *chk_at(l, step->src[0], shuffle_source(l, step, t->threads[k]));
}

/* A total's NaN is that of the first member that has one, unless infinities have made one before it. */
static void follow_total(chk_launch *l, const chk_step *step, const team *t) {
    bool scans = step->inst->op == BC_WARP_SCAN || step->inst->op == BC_BLOCK_SCAN;
    uint32_t first = 0;
    while (first < t->count && !chk_is_nan(step->type, *chk_at(l, step->src[0], t->threads[first]))) first++;
    chk_nan made = {.inst = step->inst, .kind = CHK_NAN_OF_TOTAL};
    chk_nan given = first < t->count ? chk_nan_in(l, step, 0, t->threads[first]) : made;
    for (uint32_t k = 0; k < t->count; k++)
        if (chk_is_nan(step->type, t->values[k]))
            chk_set_nan(l, step, t->threads[k], scans && k < first ? made : given);
}

static void follow_shuffle(chk_launch *l, const chk_step *step, const team *t) {
    chk_nan nans[CHK_WARP];
    uint32_t members = 0;
    for (uint32_t k = 0; k < t->count; k++) {
        if (!chk_is_nan(step->type, t->values[k])) continue;
        nans[k] = chk_nan_in(l, step, 0, shuffle_source(l, step, t->threads[k]));
        members |= 1U << k;
    }
    CHK_EACH_BIT (k, members) chk_set_nan(l, step, t->threads[k], nans[k]);
}

static void run_team(chk_launch *l, const chk_step *step, uint32_t first_warp, uint32_t end_warp) {
    team t;
    t.count = 0;
    for (uint32_t warp = first_warp; warp < end_warp; warp++)
        CHK_EACH_IN_WARP (thread, l, warp) {
            t.threads[t.count] = (uint16_t)thread;
            t.values[t.count++] = *chk_at(l, step->src[0], thread);
        }
    if (!t.count) return;
    find_results(l, step, &t);
    if (step->follows_nans && l->finds_nans)
        (step->inst->op == BC_WARP_SHFL ? follow_shuffle : follow_total)(l, step, &t);
    for (uint32_t k = 0; k < t.count; k++) *chk_at(l, step->dst, t.threads[k]) = t.values[k];
}

void chk_run_collective(chk_launch *l, const chk_step *step) {
    const bc_inst *inst = step->inst;
    bool is_block = bc_op_is(inst->op, BC_IS_BLOCK);
    if (l->finds_races && is_block && inst->aux != BC_IMPLIED) chk_order_barrier(l);
    if (l->finds_races && inst->op == BC_WARP_SYNC) chk_order_warp_sync(l);
    if (!inst->dst_count) return;
    uint32_t warps = l->program->warps, each = is_block ? warps : 1;
    for (uint32_t warp = 0; warp < warps; warp += each) run_team(l, step, warp, warp + each);
}
