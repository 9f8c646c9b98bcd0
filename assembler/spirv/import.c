/* The order of an import's steps; importer.h describes them. */
#include "assembler/spirv/importer.h"
#include "assembler/syntax.h"

#include <string.h>

/* Enough for both passes over a kernel at the limit, and about two seconds. */
enum { STEPS = 48 * BC_MAX_KERNEL_INSTS, STEPS_FOR_A_WORD = 4 };

static const char *stage_name(SpvExecutionModel model) {
    static const char *const names[] = {"vertex", "tessellation control", "tessellation evaluation",
                                        "geometry", "fragment"};
    if (model < BC_COUNT(names)) return names[model];
    return model >= SpvExecutionModelRayGenerationKHR && model <= SpvExecutionModelCallableKHR
               ? "ray tracing"
               : "mesh, task and other";
}

static void declare_types_and_constants(spv_importer *im) {
    BC_EACH (const uint32_t, at, im->globals) {
        spv_fetch(im, *at);
        if (im->inst.op == SpvOpVariable || im->inst.op == SpvOpExtInst) continue;
        if (!spv_declare_type(im) && !spv_declare_constant(im)) spv_refuse_instruction(im);
    }
}

static void read_block_size(spv_importer *im, const spv_id *function) {
    uint32_t *block = im->kernel->block;
    BC_EACH (const uint32_t, at, im->modes) {
        spv_fetch(im, *at);
        if (spv_word(im, 1) != function->number) continue;
        SpvExecutionMode mode = spv_word(im, 2);
        if (mode == SpvExecutionModeRoundingModeRTZ)
            spv_refuse(im, "rounding modes other than to nearest even are not supported");
        for (uint32_t k = 0; k < 3 && mode == SpvExecutionModeLocalSize; k++) block[k] = spv_word(im, 3 + k);
        for (uint32_t k = 0; k < 3 && mode == SpvExecutionModeLocalSizeId; k++)
            block[k] = spv_constant_at(im, 3 + k);
    }
    const spv_id *size = im->workgroup_size ? spv_find(im, im->workgroup_size->number) : NULL;
    for (uint32_t k = 0; k < 3 && size && size->is.is_constant; k++)
        block[k] = (uint32_t)im->b.code->values.at[spv_part(im, size->is.value, k)].bits;
}

static void translate(spv_importer *im, const char *name, spv_id *function, bool is_survey) {
    im->pass++;
    im->is_survey = is_survey;
    im->scratch = bc_arena_child(im->arena);
    im->module = is_survey ? bc_module_new(im->scratch) : im->request->module;
    im->kernel = bc_add_function(im->module, KVM_KERNEL, name);
    im->b = (bc_builder){.code = &im->kernel->code, .loc.file = im->request->file};
    memset(&im->prologue, 0, sizeof im->prologue);
    memset(&im->scopes, 0, sizeof im->scopes);
    memset(&im->set_variables, 0, sizeof im->set_variables);
    im->block_fence = 0;
    im->has_barrier = false;
    im->is_robust = spv_wants_robust_access(im);
    spv_go_to_line_of(im, function);
    im->kernel->loc = im->kernel->end_loc = im->b.loc;

    declare_types_and_constants(im);
    read_block_size(im, function);
    spv_declare_parameters(im);
    spv_translate_entry(im, spv_find(im, function->number));
    if (!is_survey) {
        spv_resolve_jumps(im);
        if (im->has_barrier)
            spv_make_barriers_uniform(im);
        else
            spv_zero_unassigned(im);
        spv_drop_copies(im);
    }
    im->b.code = NULL;
    bc_arena_free(im->scratch);
}

static const char *kernel_name(spv_importer *im) {
    const char *wanted = im->entry_points.count == 1 ? im->request->name : spv_string(im, 3);
    bc_arena *arena = im->request->module->arena;
    char *name = bc_sprintf(arena, "%s%.200s%s", !*wanted || (*wanted >= '0' && *wanted <= '9') ? "_" : "",
                            wanted, asm_is_reserved(wanted, strlen(wanted)) ? "_" : "");
    for (char *c = name; *c; c++)
        if (!bc_is_identifier((char[]){'_', *c, 0})) *c = '_';
    return name;
}

static void import(void *context) {
    spv_importer *im = context;
    spv_index(im);
    spv_match_defines(im);
    if (!im->entry_points.count) spv_refuse(im, "the SPIR-V module has no entry point: it may be cut short");
    BC_EACH (const uint32_t, at, im->entry_points) {
        spv_fetch(im, *at);
        spv_id *function = spv_id_at(im, 2);
        if (spv_word(im, 1) != SpvExecutionModelGLCompute) {
            spv_go_to_line_of(im, function);
            spv_refuse(im, "%s shaders are not supported: only compute shaders are",
                       stage_name(spv_word(im, 1)));
        }
        const char *name = kernel_name(im);
        im->kernel_number++;
        spv_charge(im, BC_MAX_KERNEL_PARAMS);
        translate(im, name, function, true);
        translate(im, name, function, false);
    }
}

kvm_status spv_import(const spv_request *request, spv_fault *fault) {
    bc_module *module = request->module;
    uint32_t functions = module->functions.count, tables = module->tables.count;
    spv_importer im = {.request = request,
                       .fault = fault,
                       .arena = bc_arena_child(module->arena),
                       .budget = STEPS + request->size / 4 * STEPS_FOR_A_WORD,
                       .b.loc.file = request->file};
    kvm_status status = bc_try(im.arena, import, &im);
    bc_arena_free(im.arena);
    if (status == KVM_OK) return status;
    module->functions.count = functions;
    module->tables.count = tables;
    if (status != KVM_ERROR_MODULE && status != KVM_ERROR_ARGUMENT) bc_throw(module->arena, status);
    return status;
}
