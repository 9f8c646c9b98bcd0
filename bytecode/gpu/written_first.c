/* Finds the shared arrays that need no zeros, because the block writes whatever it reads of them.
 *
 *     store tile[lid.y, lid.x], v      every thread runs this
 *     barrier
 *     w = load tile[lid.x, lid.y]      and no thread reads an element that none of those stores has written
 *
 * It computes each thread's indices outright, where they follow from `lid` and constants alone. */
#include "bytecode/eval.h"
#include "bytecode/gpu/passes.h"

enum { MOST_EVALUATIONS = 1 << 18 };

typedef struct evaluator {
    const bc_gpu_lowering *g;
    bc_arena *scratch;
    const uint32_t *assignments;
    const uint32_t **lanes; /* for each value that has been tried: its bits in each thread, or `unknown` */
    uint32_t evaluations;
} evaluator;

static const uint32_t unknown[1];

static const uint32_t *evaluate(evaluator *e, bc_ref ref, unsigned depth);

static bool compute(evaluator *e, const bc_inst *inst, unsigned depth, uint32_t *results) {
    const bc_code *code = e->g->code;
    const uint32_t *operands[3] = {results, results, results};
    if (!depth || !bc_can_eval(inst->op) || inst->src_count > BC_COUNT(operands)) return false;
    for (unsigned k = 0; k < inst->src_count; k++) {
        operands[k] = evaluate(e, inst->src[k], depth - 1);
        if (operands[k] == unknown) return false;
    }
    kvm_scalar type = bc_scalar_of(code, inst->src[inst->op == BC_SELECT]),
               to = bc_scalar_of(code, inst->dst[0]);
    for (uint32_t n = 0; n < e->g->threads; n++)
        results[n] = (uint32_t)bc_eval(inst->op, type, to, operands[0][n], operands[1][n], operands[2][n]);
    return true;
}

static const uint32_t *evaluate(evaluator *e, bc_ref ref, unsigned depth) {
    const bc_value *value = &e->g->code->values.at[ref];
    if (e->lanes[ref]) return e->lanes[ref];
    e->lanes[ref] = unknown;
    bool is_lid = value->kind == BC_BUILTIN && value->bits == BC_LID,
         is_result = e->assignments[ref] < BC_ASSIGNED_OFTEN;
    if (bc_is_float(value->type.scalar) || bc_is_64(value->type.scalar) ||
        e->evaluations > MOST_EVALUATIONS || (!is_lid && !is_result && value->kind != BC_CONSTANT))
        return unknown;
    e->evaluations += e->g->threads;
    uint32_t *lanes = BC_NEW(e->scratch, uint32_t, e->g->threads);
    if (is_result && !compute(e, &e->g->code->insts.at[e->assignments[ref]], depth, lanes)) return unknown;
    const uint32_t *size = e->g->interface.workgroup, strides[] = {1, size[0], size[0] * size[1]};
    for (uint32_t n = 0; !is_result && n < e->g->threads; n++)
        lanes[n] =
            is_lid ? n / strides[value->component - 1] % size[value->component - 1] : (uint32_t)value->bits;
    return e->lanes[ref] = lanes;
}

/* Marks the scalars that an access names, or else says whether all are marked. An index past the array is
 * that of a thread which traps, or never gets here. */
static bool visit(evaluator *e, const bc_inst *access, bool *written, bool marks) {
    enum { MOST_DEPTH = 32 };
    const bc_value *array = &e->g->code->values.at[access->src[0]];
    const uint32_t *indices = evaluate(e, access->src[1], MOST_DEPTH);
    for (uint32_t n = 0; indices != unknown && n < e->g->threads; n++) {
        if (indices[n] >= array->bits) continue;
        bool *scalar = &written[(size_t)indices[n] * array->type.components + bc_access_component(access)];
        if (!(*scalar |= marks)) return false;
    }
    return indices != unknown;
}

static bool is_written_first(evaluator *e, bc_ref array) {
    const bc_code *code = e->g->code;
    size_t scalars = code->values.at[array].bits * bc_type_of(code, array).components;
    bool *written = BC_NEW(e->scratch, bool, scalars), has_stored = false;
    const bc_inst *inst = code->insts.at, *end = inst + code->insts.count;
    for (uint32_t depth = 0; inst < end && (depth || inst->op != BC_BARRIER || !has_stored); inst++) {
        depth += (inst->op == BC_IF || inst->op == BC_LOOP) - (inst->op == BC_END);
        if (inst->op == BC_RETURN) return false;
        if (!bc_op_is(inst->op, BC_IS_ACCESS) || inst->src[0] != array) continue;
        if (inst->op != BC_STORE) return false;
        if (!depth) has_stored |= visit(e, inst, written, true);
    }
    if (!memchr(written, false, scalars)) return true;
    for (; inst < end; inst++)
        if (bc_op_is(inst->op, BC_IS_ACCESS) && inst->src[0] == array && inst->op != BC_STORE &&
            !visit(e, inst, written, false))
            return false;
    return true;
}

bool bc_gpu_is_written_first(const bc_gpu_lowering *g, bc_ref array) {
    BC_EACH (const bc_ref, found, g->written_first)
        if (*found == array) return true;
    return false;
}

void bc_gpu_find_written_first(bc_gpu_lowering *g) {
    /* Otherwise some threads of the workgroup never start. */
    if (!g->kernel->function->facts.needs_whole_blocks) return;
    bc_arena *scratch = bc_arena_child(g->arena);
    evaluator e = {.g = g,
                   .scratch = scratch,
                   .assignments = bc_find_assignments(scratch, g->code),
                   .lanes = BC_NEW(scratch, const uint32_t *, g->code->values.count)};
    bc_ref_list arrays = bc_gpu_own_arrays(g);
    enum { MOST_ARRAYS = 16 };
    for (uint32_t k = 0; k < arrays.count && k < MOST_ARRAYS; k++)
        if (g->code->values.at[arrays.at[k]].kind == BC_SHARED_ARRAY && is_written_first(&e, arrays.at[k]))
            BC_PUSH(g->arena, g->written_first, arrays.at[k]);
    bc_arena_free(scratch);
}
