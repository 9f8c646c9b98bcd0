/* Summarises each function once, so that finding a kernel's sums never inlines. */
#include "bytecode/analysis/array_uses.h"

#include <string.h>

/* A shader's atomic always has a result, which is a temporary. One that nothing reads was never asked for. */
static bool takes_result(const bc_code *code, const uint32_t *reads, const bc_inst *inst) {
    if (!inst->dst_count) return false;
    const bc_value *result = &code->values.at[inst->dst[0]];
    return result->name || result->component || result->type.components > 1 || reads[inst->dst[0]];
}

/* For each value, how often it is read, other than to be copied into a temporary that is not. */
static const uint32_t *count_reads(bc_arena *arena, const bc_code *code) {
    uint32_t *reads = bc_count_uses(arena, code);
    for (uint32_t i = code->insts.count; i--;) {
        const bc_inst *inst = &code->insts.at[i];
        if (inst->op == BC_COPY && !takes_result(code, reads, inst)) reads[inst->src[0]]--;
    }
    return reads;
}

static bool swaps_floats(const bc_code *code, const uint32_t *assignments, const bc_inst *access) {
    uint32_t at = access->op == BC_ATOMIC_CAS ? assignments[access->src[access->src_count - 1]] : BC_NONE;
    const bc_inst *value = at < code->insts.count ? &code->insts.at[at] : NULL;
    return value && value->op == BC_BITS && bc_is_float(bc_scalar_of(code, value->src[0]));
}

static bc_array_use use_by(const bc_inst *access, bool has_result, bool is_float_swap) {
    bool is_atomic = bc_op_is(access->op, BC_IS_ATOMIC), is_term = access->op == BC_ATOMIC_ADD && !has_result;
    return (bc_array_use){.has_terms = is_term,
                          .has_atomics = is_atomic,
                          .depends_on_order = is_atomic && access->op != BC_ATOMIC_LOAD && has_result,
                          .swaps_floats = is_float_swap,
                          .is_read = has_result,
                          .other = is_term ? NULL : access,
                          .first_atomic = access->loc};
}

static void merge(bc_array_use *into, bc_array_use use) {
    if (!into->has_atomics || (use.swaps_floats && !into->swaps_floats))
        into->first_atomic = use.first_atomic;
    if (!into->other) into->other = use.other;
    into->has_terms |= use.has_terms;
    into->has_atomics |= use.has_atomics;
    into->depends_on_order |= use.depends_on_order;
    into->swaps_floats |= use.swaps_floats;
    into->is_read |= use.is_read;
}

static bool order_may_show(kvm_type array, bc_array_use use) {
    return use.swaps_floats || (bc_is_float(array.scalar) && (use.has_terms || use.depends_on_order));
}

static const char *describe_access(const bc_inst *access) {
    if (access->op == BC_LOAD || access->op == BC_ATOMIC_LOAD) return "it is also loaded";
    if (access->op == BC_STORE || access->op == BC_ATOMIC_STORE) return "it is also stored to";
    return access->dst_count ? "an atomic takes its old value" : "it has another kind of atomic too";
}

static void list_parameters(bc_arena *arena, const bc_function *kernel, bc_array_uses *uses) {
    for (uint32_t p = 0; p < kernel->params.count; p++) {
        bc_array_use use = uses->params[p];
        if (!order_may_show(kernel->params.at[p].type, use)) continue;
        bc_float_atomics listed = {kernel->params.at[p].name, p, NULL, use.first_atomic};
        if (use.swaps_floats) {
            listed.reason = "it holds floats as integer words";
        } else if (use.other) {
            listed.reason = describe_access(use.other);
            listed.loc = use.other->loc;
        } else if (kernel->fast) {
            listed.reason = "the kernel is 'fast'";
            listed.loc = kernel->loc;
        } else {
            uses->sums |= UINT64_C(1) << p;
        }
        BC_PUSH(arena, uses->float_atomics, listed);
    }
}

static void list_shared(bc_arena *arena, bc_array_uses *uses, bc_float_atomics shared) {
    unsigned count = 0;
    BC_EACH (const bc_float_atomics, listed, uses->float_atomics) {
        if (listed->param != BC_NONE) continue;
        bool is_same = listed->array == shared.array && !memcmp(&listed->loc, &shared.loc, sizeof shared.loc);
        if (is_same || ++count == BC_MAX_LISTED_SHARED) return;
    }
    BC_PUSH(arena, uses->float_atomics, shared);
}

static void list_shared_arrays(const bc_module *module, const bc_code *code, const bc_array_use *by_value,
                               bc_array_uses *uses) {
    BC_EACH (const bc_inst, inst, code->insts) {
        if (inst->op == BC_CALL) {
            const bc_array_uses *callee = module->functions.at[inst->aux].array_uses;
            uses->takes_shared_values |= callee->takes_shared_values;
            BC_EACH (const bc_float_atomics, shared, callee->float_atomics)
                list_shared(module->arena, uses, *shared);
        }
        if (inst->op != BC_SHARED) continue;
        const bc_value *array = &code->values.at[inst->dst[0]];
        bc_array_use use = by_value[inst->dst[0]];
        uses->takes_shared_values |= use.depends_on_order;
        if (order_may_show(array->type, use))
            list_shared(module->arena, uses,
                        (bc_float_atomics){array->name ? array->name : "array", BC_NONE,
                                           "it is a shared array", use.first_atomic});
    }
}

void bc_find_array_uses(const bc_module *module, bc_function *function) {
    const bc_code *code = &function->code;
    bc_arena *scratch = bc_arena_child(module->arena);
    const uint32_t *reads = count_reads(scratch, code), *assignments = bc_find_assignments(scratch, code);
    bc_array_use *by_value = BC_NEW(scratch, bc_array_use, code->values.count);
    BC_EACH (const bc_inst, inst, code->insts) {
        if (bc_op_is(inst->op, BC_IS_ACCESS))
            merge(&by_value[inst->src[0]],
                  use_by(inst, takes_result(code, reads, inst), swaps_floats(code, assignments, inst)));
        for (unsigned k = 0; inst->op == BC_CALL && k < inst->src_count; k++)
            merge(&by_value[inst->src[k]], module->functions.at[inst->aux].array_uses->params[k]);
    }

    bc_array_uses *uses = BC_NEW(module->arena, bc_array_uses, 1);
    bc_array_use *params = BC_NEW(module->arena, bc_array_use, function->params.count);
    for (uint32_t p = 0; p < function->params.count; p++) {
        params[p] = by_value[code->params.at[p]];
        uses->has_atomics |= params[p].has_atomics;
    }
    uses->params = params;
    if (function->kind == KVM_KERNEL) list_parameters(module->arena, function, uses);
    list_shared_arrays(module, code, by_value, uses);
    function->array_uses = uses;
    bc_arena_free(scratch);
}

bool bc_can_repeat(const bc_function *kernel) {
    for (uint32_t p = 0; p < kernel->params.count; p++) {
        bc_array_use use = kernel->array_uses->params[p];
        bool may_change = kernel->params.at[p].type.access & KVM_OUT;
        if (may_change && !bc_is_sum(kernel, p) && (use.is_read || use.has_atomics)) return false;
    }
    return !kernel->facts.prints && !kernel->array_uses->takes_shared_values;
}
