/* What follows from a thread's place in its block is worked out here for every lane, and its stride is then
 * measured. So `lane >> 4`, `lid.x % 16` and `lid.y * 16 + lid.x` need no rule of their own. */
#include "bytecode/eval.h"
#include "exec_cpu/native/compiler/generator.h"

/* Bounds the time, and the depth of the recursion. */
enum { MOST_OPERATIONS = 24 };

static uint32_t count_lanes(const generator *g) {
    return g->request->batches_per_block * g->request->lanes;
}

/* Whether a batch adds something to the offsets of a built-in. */
static bool has_base(const cpu_request_value *builtin) {
    return builtin->bits == BC_GID || builtin->bits == BC_BID;
}

/* A value's bits in each lane, or NULL if they depend on more than the lane. */
static const uint32_t *tabulate(const generator *g, bc_arena *arena, bc_ref v, unsigned *budget) {
    const cpu_request_value *value = &g->values[v];
    if (value->kind == BC_BUILTIN)
        return value->words == BC_NONE || value->place || has_base(value) ? NULL : g->words + value->words;
    if (!gen_is_word(value->scalar) && value->scalar != KVM_BOOL) return NULL;
    const bc_inst *inst = g->assignments[v] < BC_ASSIGNED_OFTEN ? &g->code.insts.at[g->assignments[v]] : NULL;
    if (value->kind != BC_CONSTANT && (!inst || !bc_can_eval(inst->op) || !*budget)) return NULL;
    const uint32_t *operands[3] = {NULL};
    *budget -= inst != NULL;
    for (unsigned k = 0; inst && k < inst->src_count; k++) {
        operands[k] = tabulate(g, arena, inst->src[k], budget);
        if (!operands[k]) return NULL;
    }
    uint32_t *table = BC_NEW(arena, uint32_t, count_lanes(g));
    for (uint32_t at = 0; at < count_lanes(g); at++) {
        uint64_t x[3] = {value->bits};
        for (unsigned k = 0; k < BC_COUNT(x) && operands[k]; k++) x[k] = operands[k][at];
        table[at] =
            (uint32_t)(inst ? bc_eval(inst->op, bc_scalar_of(&g->code, inst->src[inst->op == BC_SELECT]),
                                      value->scalar, x[0], x[1], x[2])
                            : x[0]);
    }
    return table;
}

/* As in `gid / 32` and `gid % 32`, where a batch's base makes no difference to the stride. */
static const uint32_t *tabulate_part_of_gid(const generator *g, bc_arena *arena, const bc_inst *inst) {
    if (inst->src_count != 2 || !bc_is_constant(&g->code, inst->src[1])) return NULL;
    const cpu_request_value *id = &g->values[inst->src[0]];
    if (id->kind != BC_BUILTIN || id->bits != BC_GID) return NULL;
    uint64_t operand = g->values[inst->src[1]].bits, period = 0;
    if (inst->op == BC_DIV || inst->op == BC_REM || inst->op == BC_MOD) period = operand;
    if (inst->op == BC_SHR) period = UINT64_C(1) << operand % 32;
    if (inst->op == BC_AND && !(operand & (operand + 1))) period = operand + 1;
    /* Every base is a multiple of this. Within a longer period, runs of such a length are whole too. */
    uint32_t step = g->request->block[id->component - 1];
    if (!period || (step % period && period % step)) return NULL;
    if (period > step) period = step;
    bool divides = inst->op == BC_DIV || inst->op == BC_SHR;
    uint32_t *table = BC_NEW(arena, uint32_t, count_lanes(g));
    for (uint32_t at = 0; at < count_lanes(g); at++) {
        uint32_t offset = g->words[id->words + at];
        table[at] = (uint32_t)(divides ? offset / period : offset % period);
    }
    return table;
}

static bc_stride measure(const generator *g, const uint32_t *table, kvm_scalar type) {
    uint32_t runs[] = {g->width, g->vector_lanes, g->vector_lanes / 2, 0};
    bc_stride stride = bc_measure_stride(table, g->words + g->request->threads, count_lanes(g), runs);
    return type != KVM_BOOL || (stride.run == g->width && !stride.slope) ? stride : BC_SCATTERED;
}

void gen_measure_ids(generator *g) {
    g->measured = BC_NEW(g->arena, bc_stride, g->code.values.count);
    for (bc_ref v = 0; v < g->code.values.count; v++) {
        const cpu_request_value *value = &g->values[v];
        if (g->assignments[v] == BC_NEVER_ASSIGNED) {
            bool is_id = value->kind == BC_BUILTIN && value->words != BC_NONE;
            g->measured[v] = is_id ? measure(g, g->words + value->words, KVM_U32) : BC_UNIFORM;
        } else if (g->assignments[v] != BC_ASSIGNED_OFTEN) {
            bc_arena *scratch = bc_arena_child(g->arena);
            const uint32_t *table = tabulate(g, scratch, v, &(unsigned){MOST_OPERATIONS});
            if (table) g->measured[v] = measure(g, table, value->scalar);
            table = table ? NULL : tabulate_part_of_gid(g, scratch, &g->code.insts.at[g->assignments[v]]);
            bc_stride stride = table ? measure(g, table, KVM_U32) : BC_SCATTERED;
            /* A run that spans blocks would depend on the base. */
            if (stride.run > 1 && g->request->block[0] % stride.run == 0) g->measured[v] = stride;
            bc_arena_free(scratch);
        }
    }
}

uint32_t gen_reach_of(const generator *g, bc_ref condition) {
    const uint32_t *holds = tabulate(g, g->arena, condition, &(unsigned){MOST_OPERATIONS});
    uint32_t reach = g->request->lanes;
    while (holds && reach && !(holds[reach - 1] && gen_holds_thread(g, reach - 1))) reach--;
    return reach;
}
