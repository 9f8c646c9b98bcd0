/* The stages of an adjoint, in their order. Most kernels need only `backward`.
 *
 *   rows       counts the rows of the log (forward.c)
 *   extremes   repeats `atomic.min` and `atomic.max` (extremes.c)
 *   ties       counts the values that equal each extreme
 *   gather     collects for the elements that were read at `gid + c` (gather.c)
 *   backward   records what it cannot load again, and runs the kernel backward (reverse.c)
 *   merge      for each array whose adjoint was kept in parts (memory.c)
 */
#include "bytecode/analysis/array_uses.h"
#include "bytecode/gradient/bases.h"
#include "bytecode/gradient/stage.h"
#include "bytecode/support/error.h"

/* The least that a device offers, less room for scans. Larger copies go to a temporary. */
enum { MOST_SHARED_BYTES = 24 << 10 };

/* ---- Dependence ---- */

typedef struct study {
    bc_arena *scratch;
    const bc_module *module;
    uint32_t kernel;
    unsigned spread_axes;
    bc_dependence *found;
} study;

static void find_dependence(void *context) {
    const study *s = context;
    const ad_tree *tree = ad_study_kernel(s->scratch, s->module, s->kernel, s->spread_axes, NULL);
    const ad_node *unordered = ad_find_unordered(tree);
    *s->found = (bc_dependence){.repeats = !unordered, .unordered = unordered ? unordered->loc : (bc_loc){0}};
    s->found->bases = ad_find_stored_bases(tree);
    for (uint32_t p = 0; p < tree->kernel->params.count; p++) {
        const ad_array *array = tree->arrays.at[p];
        uint64_t bit = UINT64_C(1) << p;
        if (tree->kernel->array_uses->params[p].is_read) s->found->reads |= bit;
        if (!array->is_written) continue;
        s->found->writes |= bit;
        s->found->sources[p] = array->sources | bit;
    }
}

const bc_dependence *bc_find_dependence(bc_arena *arena, const bc_module *module, uint32_t kernel,
                                        unsigned spread_axes) {
    const bc_function *function = &module->functions.at[kernel];
    bc_dependence *found = BC_NEW(arena, bc_dependence, 1);
    /* This stands if the kernel is past the limits of the analysis. */
    found->unordered = function->loc;
    for (uint32_t p = 0; p < function->params.count; p++) {
        kvm_access access = function->params.at[p].type.access;
        found->reads |= (uint64_t) !!(access & KVM_IN) << p;
        found->writes |= (uint64_t) !!(access & KVM_OUT) << p;
        if (access & KVM_OUT) found->sources[p] = UINT64_MAX >> (64 - function->params.count);
    }
    study s = {bc_arena_child(arena), module, kernel, spread_axes, found};
    if (bc_try(arena, find_dependence, &s) == KVM_ERROR_MEMORY) bc_throw(arena, KVM_ERROR_MEMORY);
    bc_arena_free(s.scratch);
    return found;
}

/* ---- The adjoint ---- */

static bool copies_fit_shared_memory(const ad_tree *tree) {
    uint64_t bytes = tree->kernel->facts.shared_bytes;
    AD_EACH_ARRAY (array, tree)
        if (array->space == AD_SHARED && ad_has_copies(tree, array))
            bytes += (uint64_t)array->cells * bc_scalar_size(bc_widened(array->type.scalar)) *
                     ad_count_warps(tree->kernel);
    return bytes <= MOST_SHARED_BYTES;
}

static void write_recording(ad_context *context, ad_purpose purpose, const char *name) {
    ad_stage s;
    ad_begin_stage(&s, context, name);
    ad_record(&s, purpose);
    AD_EACH_ARRAY (array, context->tree)
        if (purpose == AD_FINDING_EXTREMES && array->has_block_extremes && array->takes)
            ad_save_block_extremes(&s, array);
    if (purpose == AD_COUNTING_ROWS)
        ad_emit_access(&s, BC_ATOMIC_MAX, ad_cell(ad_bind(&s, AD_ROWS, NULL, 0), ad_u32(&s, 0)), s.cursor,
                       false);
    ad_end_stage(&s);
}

static void write_stages(ad_context *context) {
    ad_tree *tree = context->tree;
    bool has_log = false, has_extremes = false;
    AD_EACH (node, tree->root->nodes) has_log |= node->activity.has_log;
    AD_EACH_ARRAY (array, tree)
        has_extremes |= (array->has_extremes || array->has_block_extremes) && array->takes;
    if (has_log) write_recording(context, AD_COUNTING_ROWS, "rows");
    if (has_extremes) write_recording(context, AD_FINDING_EXTREMES, "extremes");
    if (has_extremes) write_recording(context, AD_COUNTING_TIES, "ties");
    ad_find_updates(context);
    ad_write_gather(context);
    ad_stage s;
    ad_begin_stage(&s, context, "backward");
    ad_record(&s, AD_KEEPING_LOADS);
    ad_reverse_kernel(&s);
    ad_note_clearing(&s);
    ad_end_stage(&s);
    AD_EACH_ARRAY (array, tree)
        if (ad_has_terms(array) || (array->has_extremes && array->takes)) ad_write_merge(context, array);
}

static void list_arguments(bc_adjoint *adjoint) {
    BC_EACH (const ad_stage_plan, stage, adjoint->plan->stages) {
        BC_EACH (const ad_binding, binding, stage->bindings) {
            if (binding->cells) continue;
            uint64_t bit = UINT64_C(1) << binding->array;
            bool is_array =
                binding->role == AD_PRIMAL && adjoint->plan->kernel->params.at[binding->array].type.rank;
            if (is_array || binding->role == AD_WORKING || binding->role == AD_EXTREMES)
                adjoint->primals |= bit;
            if (binding->role == AD_ADJOINT) adjoint->adjoints |= bit;
        }
    }
}

static void verify(void *context) {
    ad_context *made = context;
    bc_end_transform(&made->transform, "to be differentiated", made->error);
}

const bc_adjoint *bc_differentiate(bc_arena *arena, const bc_module *source, bc_adjoint_request request,
                                   kvm_error *error) {
    bc_arena *scratch = bc_arena_child(arena);
    ad_tree *tree = ad_study_kernel(scratch, source, request.kernel, request.spread_axes, error);
    ad_find_activity(tree, request.inputs, request.outputs);
    bc_adjoint *adjoint = BC_NEW(arena, bc_adjoint, 1);
    adjoint->shown_planes = ad_find_shown_planes(tree, request.bases);
    ad_context context = {.tree = tree,
                          .request = &request,
                          .error = error,
                          .transform = bc_begin_transform(arena, source, request.kernel),
                          .plan = BC_NEW(arena, ad_plan, 1),
                          .adjoint_funcs = BC_NEW(scratch, uint32_t, source->functions.count),
                          .shares_copies = copies_fit_shared_memory(tree)};
    context.plan->kernel = tree->kernel;
    context.transform.module->made_from = bc_sprintf(arena, "gradient of %s", tree->kernel->name);
    write_stages(&context);
    bc_arena_free(scratch);

    adjoint->plan = context.plan;
    if (!context.plan->stages.count) return adjoint;
    kvm_status status = bc_try(arena, verify, &context);
    if (status == KVM_ERROR_UNSUPPORTED)
        bc_hint(error, "split the kernel, or give one of its funcs an adjoint");
    if (status) bc_throw(arena, status);
    adjoint->module = context.transform.module;
    list_arguments(adjoint);
    return adjoint;
}

kvm_status bc_restate_refusal(kvm_error *error) {
    kvm_error trap = *error;
    const char *cause = strstr(trap.message, AD_REFUSAL), *hint = strstr(trap.message, AD_WAY_OUT);
    if (trap.status != KVM_ERROR_TRAP || !cause || !hint || hint < cause) return trap.status;
    cause += strlen(AD_REFUSAL);
    bc_fail(error, KVM_ERROR_REFUSED, "%.*s", (int)(hint - cause), cause);
    bc_hint(error, "%s", hint + strlen(AD_WAY_OUT));
    error->at = trap.at;
    error->call = trap.call;
    error->launch = trap.launch;
    return KVM_ERROR_REFUSED;
}
