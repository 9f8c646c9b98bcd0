/* Runs one instruction. It changes only the lanes of the active threads. */
#include "bytecode/op_cases.h"
#include "bytecode/report.h"
#include "exec_cpu/check/nans.h"
#include "exec_cpu/check/order.h"

static void compute_warp(chk_launch *l, const chk_step *step, uint32_t warp) {
    const bc_inst *inst = step->inst;
    uint32_t first = warp * CHK_WARP, active = l->active.warps[warp];
    const uint64_t *a = chk_at(l, step->src[0], first), *b = chk_at(l, step->src[1], first),
                   *c = chk_at(l, step->src[2], first);
    uint64_t *dst = chk_at(l, step->dst, first), results[CHK_WARP];
    bool follows_nans = step->follows_nans && l->finds_nans;
    if (step->operation && active == UINT32_MAX && !follows_nans) {
        step->operation(dst, a, b, c);
        return;
    }
    if (step->operation)
        step->operation(results, a, b, c);
    else if (bc_op_is(inst->op, BC_IS_MATH))
        memcpy(results, inst->src_count == 2 ? b : c, sizeof results);
    else
        for (unsigned lane = 0; lane < CHK_WARP; lane++)
            results[lane] = active >> lane & 1
                                ? bc_eval(inst->op, step->type, step->result, a[lane], b[lane], c[lane])
                                : 0;
    if (follows_nans) chk_follow_nans(l, step, warp, results);
    if (active == UINT32_MAX)
        memcpy(dst, results, sizeof results);
    else
        CHK_EACH_BIT (lane, active) dst[lane] = results[lane];
}

static void compute(chk_launch *l, const chk_step *step) {
    for (uint32_t warp = 0; warp < l->program->warps; warp++)
        if (l->active.warps[warp]) compute_warp(l, step, warp);
}

static void read_operands(const chk_launch *l, const bc_inst *inst, uint32_t thread, uint64_t *values) {
    for (unsigned k = 0; k < inst->src_count; k++)
        values[k] = *chk_at(l, l->program->operands[inst->src[k]], thread);
}

/* A length is under 2^32, so one of these two has its top bit set if the index is out of bounds. */
static bool are_in_bounds(const uint64_t *indices, uint64_t length) {
    uint64_t signs = 0;
    for (unsigned lane = 0; lane < CHK_WARP; lane++) signs |= indices[lane] | (length - 1 - indices[lane]);
    return !(signs >> 63);
}

static void run_check(chk_launch *l, const chk_step *step) {
    const bc_kernel *kernel = l->program->kernel;
    for (uint32_t warp = 0; warp < l->program->warps; warp++) {
        const uint64_t *a = chk_at(l, step->src[0], warp * CHK_WARP),
                       *b = chk_at(l, step->src[1], warp * CHK_WARP);
        if (step->inst->op == BC_CHECK_INDEX && !step->src[1].varies && are_in_bounds(a, *b)) continue;
        CHK_EACH_BIT (lane, l->active.warps[warp]) {
            if (bc_check_passes(step->inst->op, step->type, a[lane], b[lane])) continue;
            uint64_t values[BC_MAX_TRAP_VALUES];
            read_operands(l, step->inst, warp * CHK_WARP + lane, values);
            bc_describe_trap(kernel->module, &kernel->code, step->inst, values, l->error);
            chk_trap(l, step->inst, warp * CHK_WARP + lane);
        }
    }
}

static void print(chk_launch *l, const bc_inst *inst) {
    const bc_code *code = &l->program->kernel->code;
    uint64_t values[BC_MAX_OPERANDS * BC_MAX_ELEMENT_SCALARS];
    CHK_EACH_THREAD (thread, l) {
        read_operands(l, inst, thread, values);
        size_t length;
        while ((length = bc_format_line(l->line, l->line_size, code, inst, values)) > l->line_size) {
            l->line_size = 2 * length;
            l->line = BC_NEW(l->arena, char, l->line_size);
        }
        uint32_t gid[3];
        chk_find_gid(l, l->block, thread, gid);
        l->services->print(l->job, gid, l->line, length);
    }
}

void chk_run_step(chk_launch *l, const chk_step *step) {
    bc_op op = step->inst->op;
    if (op == BC_SHARED || op == BC_LOCAL) {
        chk_declare(l, step);
        return;
    }
    switch (op) {
    case BC_CASES_BASIC:
    case BC_CASES_STEPS:
    case BC_CASES_MATH: compute(l, step); break;
    case BC_LEN:
        CHK_EACH_THREAD (thread, l)
            *chk_at(l, step->dst, thread) = l->memories[step->array].shape[step->inst->aux];
        break;
    case BC_LOAD:
    case BC_STORE:
    case BC_CASES_ATOMIC: chk_run_access(l, step); break;
    case BC_FENCE:
        if (l->finds_races && l->order->threads) chk_order_fence(l);
        break;
    case BC_CASES_WARP:
    case BC_CASES_BLOCK: chk_run_collective(l, step); break;
    case BC_CASES_CHECKS: run_check(l, step); break;
    case BC_PRINT: print(l, step->inst); break;
    case BC_CASES_FLOW:
    case BC_RAND_U32:
    case BC_CASES_HOST:
    case BC_CASES_UNLOWERED:
        bc_throw(l->arena,
                 bc_fail(l->error, KVM_ERROR_UNSUPPORTED, "'%s' cannot be checked", bc_op_name(op)));
    }
}
