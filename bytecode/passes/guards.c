/* Finds the bounds checks that one comparison at launch decides for every thread: those of `gid + constant`,
 * and of an index that the program itself keeps below a constant.
 *
 *     check gid.x + 2 < len x        v = load x[gid.x + 2]
 *     v = load x[gid.x + 2]     =>   and the guard: gdim.x + 2 <= len x
 *
 * A launch for which a guard does not hold gets the variant that keeps these checks. */
#include "bytecode/passes/passes.h"

/* A wider mask more likely unpacks a field than fits an array. */
enum { LONGEST_LIKELY_TABLE = 4096 };

/* As in `at = gid.x + 1`, and then x[at - 1]. */
enum { MOST_TERMS = 4 };

const bc_inst *bc_find_definition(const bc_code *code, const uint32_t *assignments, bc_ref *ref) {
    while (assignments[*ref] < BC_ASSIGNED_OFTEN) {
        const bc_inst *inst = &code->insts.at[assignments[*ref]];
        if (inst->op != BC_BITS || !bc_is_int(bc_scalar_of(code, inst->src[0]))) return inst;
        *ref = inst->src[0];
    }
    return NULL;
}

/* The largest index that a constant or a mask gives; else UINT64_MAX. A bound from a type or a block's size
 * says too little about the array, and a guard that fails brings every check back. */
static uint64_t written_bound(const bc_code *code, bc_ref index, const bc_inst *definition) {
    if (definition && definition->op == BC_AND)
        index = definition->src[bc_is_constant(code, definition->src[1])];
    return bc_is_constant(code, index) ? code->values.at[index].bits : UINT64_MAX;
}

static bool adds_constant(const bc_code *code, const bc_inst *inst) {
    return inst && (inst->op == BC_ADD || inst->op == BC_SUB) && bc_is_constant(code, inst->src[1]);
}

/* A program that compares an id with a bound less a constant keeps its own threads away from an edge, so some
 * of them are likely to be at that edge. Sets the id's bit in `axes`. */
static void note_edge(const bc_code *code, const uint32_t *assignments, const bc_inst *inst, unsigned *axes) {
    for (unsigned k = 0; (inst->op == BC_LT || inst->op == BC_LE || inst->op == BC_EQ) && k < 2; k++) {
        bc_ref id = inst->src[k], bound = inst->src[!k];
        bc_find_definition(code, assignments, &id);
        const bc_value *value = &code->values.at[id];
        const bc_inst *difference = bc_find_definition(code, assignments, &bound);
        if (value->kind == BC_BUILTIN && value->bits == BC_GID && adds_constant(code, difference) &&
            difference->op == BC_SUB)
            *axes |= 1u << (value->component - 1);
    }
}

static bool match(const bc_kernel *kernel, const uint32_t *assignments, const bc_inst *check,
                  bc_guard *guard) {
    const bc_code *code = &kernel->code;
    bc_ref index = check->src[0], length = check->src[1];
    const bc_inst *len = bc_find_definition(code, assignments, &length),
                  *sum = bc_find_definition(code, assignments, &index);
    if (!len || len->op != BC_LEN) return false;
    *guard = (bc_guard){.param = bc_find_param(kernel, len->src[0]).param, .dimension = len->aux};
    uint64_t bound = written_bound(code, index, sum);
    if (bound < LONGEST_LIKELY_TABLE) {
        guard->axis = BC_NO_AXIS;
        guard->offset = (uint32_t)bound;
        return true;
    }
    for (unsigned terms = 0; terms < MOST_TERMS && adds_constant(code, sum); terms++) {
        uint32_t term = (uint32_t)code->values.at[sum->src[1]].bits;
        guard->offset += sum->op == BC_ADD ? term : -term;
        index = sum->src[0];
        sum = bc_find_definition(code, assignments, &index);
    }
    const bc_value *base = &code->values.at[index];
    guard->axis = base->component - 1u;
    /* An offset that means a subtraction would fail every launch, and the other guards with it. */
    return base->kind == BC_BUILTIN && base->bits == BC_GID && guard->offset <= INT32_MAX;
}

static void add_guard(bc_kernel *kernel, bc_guard guard) {
    BC_EACH (bc_guard, other, kernel->guards) {
        if (other->param != guard.param || other->dimension != guard.dimension || other->axis != guard.axis)
            continue;
        if (other->offset < guard.offset) other->offset = guard.offset;
        return;
    }
    BC_PUSH(kernel->code.arena, kernel->guards, guard);
}

void bc_find_guards(bc_kernel *kernel, bool hold) {
    bc_code *code = &kernel->code;
    bc_arena *scratch = bc_arena_child(code->arena);
    const uint32_t *assignments = bc_find_assignments(scratch, code);
    unsigned axes_with_edges = 0;
    BC_EACH (bc_inst, inst, code->insts) {
        bc_guard guard;
        note_edge(code, assignments, inst, &axes_with_edges);
        if (inst->op != BC_CHECK_INDEX || !match(kernel, assignments, inst, &guard)) continue;
        if (guard.offset && axes_with_edges >> guard.axis & 1) continue;
        add_guard(kernel, guard);
        if (hold) inst->op = BC_NOP;
    }
    bc_compact(code);
    bc_arena_free(scratch);
}
