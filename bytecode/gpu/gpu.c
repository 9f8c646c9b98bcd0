/* Runs the GPUs' table of passes, and makes the interface that they leave. */
#include "bytecode/gpu/passes.h"

#include <string.h>

static bool uses_lanes(const bc_code *code) {
    BC_EACH (const bc_inst, inst, code->insts)
        if (bc_op_is(inst->op, BC_IS_WARP) ||
            (inst->op >= BC_BLOCK_ADD && inst->op <= BC_BLOCK_SCAN && inst->op != BC_BLOCK_FIRST))
            return true;
    return false;
}

static void shape_workgroup(bc_gpu_lowering *g) {
    enum { MOST_DEPTH = 64 };
    const bc_function *function = g->kernel->function;
    const bc_gpu_target *target = g->target;
    uint32_t threads = bc_block_threads(function),
             padded = (threads + BC_WARP_SIZE - 1) / BC_WARP_SIZE * BC_WARP_SIZE;
    /* Padding would take part in the block's instructions. */
    bool can_pad = threads == padded || !function->facts.needs_whole_blocks;
    g->native_warps = target->native_warps && uses_lanes(g->code) && (can_pad || !target->needs_whole_warps);
    bool pads = g->native_warps && target->needs_whole_warps;
    g->threads = pads ? padded : threads;
    bool keeps_shape = target->has_3d_ids && !pads && function->block[2] <= MOST_DEPTH;
    for (unsigned axis = 0; axis < 3; axis++) {
        g->interface.block[axis] = function->block[axis];
        g->interface.workgroup[axis] = keeps_shape ? function->block[axis] : axis ? 1 : g->threads;
    }
    g->interface.uses_native_warps = g->native_warps;
    g->dispatched = *function;
    memcpy(g->dispatched.block, g->interface.workgroup, sizeof g->dispatched.block);
}

static uint32_t nesting_of(const bc_code *code) {
    uint32_t depth = 0, deepest = 0;
    BC_EACH (const bc_inst, inst, code->insts) {
        depth += (inst->op == BC_IF || inst->op == BC_LOOP) - (inst->op == BC_END);
        if (deepest < depth) deepest = depth;
    }
    return deepest;
}

static void forget_marks(bc_code *code) {
    BC_EACH (bc_inst, inst, code->insts)
        if (bc_op_is(inst->op, BC_IS_FLOW | BC_IS_PURE)) inst->aux = 0;
}

static bool overlaps(const bc_gpu_lowering *g) {
    return g->target->overlaps_loads;
}

static bool pauses(const bc_gpu_lowering *g) {
    return g->pace == BC_GPU_RESUMABLE;
}

const bc_pass bc_gpu_passes[] = {
#define BC_PASS BC_LIST_PASS
#include "bytecode/gpu/passes.def"
#undef BC_PASS
    {0}};

static void run_passes(void *context) {
    bc_gpu_lowering *g = context;
    bc_pipeline *p = &g->pipeline;
    bc_kernel *kernel = p->kernel;
    bc_code *code = &kernel->code;
    const bc_target *target = p->target;
#define BC_PASS BC_RUN_PASS
#include "bytecode/gpu/passes.def" /* NOLINT(readability-duplicate-include) */
#undef BC_PASS
}

/* Keeps the inputs that are read, the wide ones first so that none needs padding. */
static void lay_out_inputs(bc_gpu_lowering *g) {
    bc_code *code = g->code;
    bc_arena *scratch = bc_arena_child(g->arena);
    uint32_t count = g->inputs.count, kept = 0;
    const uint32_t *uses = bc_count_uses(scratch, code);
    const bc_ref *params = bc_duplicate(scratch, code->params.at, count, sizeof *params);
    const bc_gpu_input *inputs = bc_duplicate(scratch, g->inputs.at, count, sizeof *inputs);
    for (unsigned size = 8; size >= 4; size /= 2)
        for (uint32_t k = 0; k < count; k++) {
            if (inputs[k].size != size || !uses[params[k]]) continue;
            code->params.at[kept] = params[k];
            g->inputs.at[kept] = inputs[k];
            g->inputs.at[kept++].offset = g->interface.argument_bytes;
            g->interface.argument_bytes += size;
        }
    code->params.count = g->inputs.count = kept;
    bc_arena_free(scratch);
}

static uint32_t shared_bytes(const bc_gpu_lowering *g) {
    uint32_t bytes = 0;
    bc_ref_list arrays = bc_gpu_own_arrays(g);
    BC_EACH (const bc_ref, ref, arrays) {
        const bc_value *array = &g->code->values.at[*ref];
        if (array->kind == BC_SHARED_ARRAY)
            bytes += ((uint32_t)array->bits * bc_element_size(array->type) + 7) / 8 * 8;
    }
    return bytes;
}

static bc_gpu_span append_items(bc_arena *arena, bc_buffer *out, const void *items, uint32_t count,
                                size_t size) {
    static const uint64_t zeros;
    bc_gpu_span span = {out->count, count};
    if (count) bc_append(arena, out, items, count * size);
    bc_append(arena, out, &zeros, -out->count % sizeof zeros);
    return span;
}

#define APPEND_LIST(g, out, list) append_items((g)->arena, out, (list).at, (list).count, sizeof *(list).at)

static const bc_gpu_interface *finish_interface(bc_gpu_lowering *g) {
    bc_gpu_interface *interface = &g->interface;
    bc_buffer out = {0};
    lay_out_inputs(g);
    interface->shared_bytes = shared_bytes(g);
    interface->nesting = nesting_of(g->code);
    interface->instructions = g->code->insts.count;
    interface->iteration_instructions = bc_gpu_iteration_instructions(g->target);
    append_items(g->arena, &out, interface, 1, sizeof *interface);
    interface->inputs = APPEND_LIST(g, &out, g->inputs);
    interface->worth_knowing = APPEND_LIST(g, &out, g->worth_knowing);
    interface->guards = APPEND_LIST(g, &out, g->kernel->guards);
    interface->sites = APPEND_LIST(g, &out, g->sites);
    interface->site_data = APPEND_LIST(g, &out, g->site_data);
    interface->loops = APPEND_LIST(g, &out, g->loops);
    interface->terms = APPEND_LIST(g, &out, g->terms);
    interface->size = out.count;
    return memcpy(out.at, interface, sizeof *interface);
}

bc_gpu_kernel *bc_lower_for_gpu(bc_arena *arena, const bc_module *module, uint32_t function,
                                const bc_gpu_target *target, bc_gpu_variant variant, kvm_error *error) {
    bc_target wanted = {.wide = variant.checks == BC_WIDE,
                        .guards_hold = variant.checks == BC_UNCHECKED,
                        .keeps = target->keeps,
                        .distrusts_arithmetic = target->distrusts_arithmetic,
                        .unrolls_accesses = target->overlaps_loads,
                        .simplifies_later = true,
                        .settings = target->settings};
    bc_pipeline pipeline = bc_start_pipeline(arena, module, function, &wanted, error);
    pipeline.constants = variant.constants;
    bc_kernel *kernel = pipeline.kernel;
    bc_gpu_lowering g = {.pipeline = pipeline,
                         .arena = arena,
                         .kernel = kernel,
                         .code = &kernel->code,
                         .target = target,
                         .pace = variant.pace};
    g.pipeline.rules = (bc_target_rules){bc_gpu_judge, &g};
    bc_run_pipeline(&g.pipeline, run_passes, &g);
    bc_gpu_kernel *lowered = BC_NEW(arena, bc_gpu_kernel, 1);
    lowered->interface = finish_interface(&g);
    lowered->module = module;
    lowered->function = kernel->function;
    lowered->code = kernel->code;
    return lowered;
}
