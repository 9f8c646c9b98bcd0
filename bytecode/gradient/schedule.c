/* The sizes and arguments of an adjoint's stages, for one launch. */
#include "bytecode/gradient/plan.h"
#include "bytecode/support/error.h"

typedef struct scheduler {
    bc_arena *arena;
    const bc_function *kernel;
    const uint32_t *threads;
    const bc_argument *args;
    bc_adjoint_stages made;
    BC_LIST(ad_binding) names; /* of the temporaries */
    kvm_error *error;
} scheduler;

static uint32_t checked(const scheduler *s, double count, const char *what) {
    if (count <= UINT32_MAX) return (uint32_t)count;
    bc_fail(s->error, KVM_ERROR_UNSUPPORTED, "the gradient of '%s' needs %.0f %s, past the limit of 2^32 - 1",
            s->kernel->name, count, what);
    bc_hint(s->error, "split the launch");
    bc_throw(s->arena, KVM_ERROR_UNSUPPORTED);
}

static double count_cells(const scheduler *s, uint32_t param) {
    kvm_type type = s->kernel->params.at[param].type;
    double cells = type.components;
    for (unsigned d = 0; d < type.rank; d++) cells *= s->args[param].shape[d];
    return cells;
}

static double count_blocks(const scheduler *s) {
    double count = 1;
    for (unsigned axis = 0; axis < 3; axis++) {
        uint32_t blocks = (s->threads[axis] - 1) / s->kernel->block[axis] + 1;
        count *= blocks;
    }
    return count;
}

static double count_flat_cells(const scheduler *s, ad_binding binding) {
    if (binding.role == AD_ROWS) return 1;
    double cells = binding.cells ? binding.cells * count_blocks(s) : count_cells(s, binding.array);
    return binding.role == AD_COPIES ? cells * ad_count_warps(s->kernel) : cells;
}

static uint32_t find_temporary(scheduler *s, ad_binding name, bc_adjoint_temporary temporary) {
    name.is_flat = false;
    for (uint32_t k = 0; k < s->names.count; k++)
        if (!memcmp(&s->names.at[k], &name, sizeof name)) return k;
    BC_PUSH(s->arena, s->names, name);
    BC_PUSH(s->arena, s->made.temporaries, temporary);
    return s->names.count - 1;
}

static bc_adjoint_arg bind(scheduler *s, uint32_t stage, ad_binding binding, kvm_type type) {
    if (ad_is_stale(binding.role)) return (bc_adjoint_arg){BC_NUMBER, 0, {0}};
    if (binding.role == AD_LENGTH)
        return (bc_adjoint_arg){BC_NUMBER, s->args[binding.array].shape[binding.part], {0}};
    if (binding.role == AD_THREADS) return (bc_adjoint_arg){BC_NUMBER, s->threads[binding.part], {0}};
    bc_adjoint_arg arg = {binding.role == AD_PRIMAL ? BC_PRIMAL : BC_ADJOINT, binding.array, {1}};
    bc_adjoint_temporary temporary = {bc_element_size(type), BC_NONE, BC_NONE};
    if (binding.role == AD_LOG) {
        arg.shape[1] =
            checked(s, (double)s->threads[0] * s->threads[1] * s->threads[2], "columns in its log");
        temporary.rows_from = find_temporary(s, (ad_binding){.role = AD_ROWS}, temporary);
    } else if (binding.is_flat) {
        arg.shape[0] = checked(s, count_flat_cells(s, binding), "scalars in one array");
    } else if (type.rank) {
        memcpy(arg.shape, s->args[binding.array].shape, type.rank * sizeof *arg.shape);
    }
    if (binding.role == AD_PRIMAL || binding.role == AD_ADJOINT) return arg;
    for (unsigned d = 0; d < type.rank; d++) temporary.size *= arg.shape[d];
    if (!binding.cells && (binding.role == AD_WORKING || binding.role == AD_EXTREMES))
        temporary.copy_of = binding.array;
    if (binding.role == AD_WORKING) binding.part = stage;
    arg.source = BC_TEMPORARY;
    arg.index = find_temporary(s, binding, temporary);
    return arg;
}

bc_adjoint_stages bc_schedule_adjoint(bc_arena *arena, const bc_adjoint *adjoint, const uint32_t threads[3],
                                      const bc_argument *args, kvm_error *error) {
    scheduler s = {
        .arena = arena, .kernel = adjoint->plan->kernel, .threads = threads, .args = args, .error = error};
    BC_EACH (const ad_stage_plan, plan, adjoint->plan->stages) {
        bc_adjoint_stage stage = {.kernel = plan->kernel, .threads = {1, 1, 1}};
        if (plan->over != BC_NONE)
            stage.threads[0] = checked(&s, count_cells(&s, plan->over), "scalars in one array");
        for (unsigned axis = 0; plan->over == BC_NONE && axis < 3; axis++)
            stage.threads[axis] =
                checked(&s, (double)threads[axis] + plan->more_threads[axis], "threads along an axis");
        if (!stage.threads[0]) continue;
        const bc_param *params = adjoint->module->functions.at[plan->kernel].params.at;
        bc_adjoint_arg *bound = BC_NEW(arena, bc_adjoint_arg, plan->bindings.count);
        for (uint32_t p = 0; p < plan->bindings.count; p++)
            bound[p] = bind(&s, plan->kernel, plan->bindings.at[p], params[p].type);
        stage.args = bound;
        BC_PUSH(arena, s.made.list, stage);
    }
    return s.made;
}
