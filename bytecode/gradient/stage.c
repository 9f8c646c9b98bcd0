#include "bytecode/gradient/stage.h"

#include "bytecode/passes/passes.h"

static const char *unique_name(ad_stage *s, const char *first, const char *second) {
    return bc_unique_name(&s->context->transform, bc_sprintf(s->function.code.arena, "%s_%s", first, second));
}

void ad_begin_stage(ad_stage *s, ad_context *context, const char *suffix) {
    const bc_function *kernel = context->tree->kernel;
    *s = (ad_stage){.context = context,
                    .tree = context->tree,
                    .function = {.kind = KVM_KERNEL,
                                 .loc = kernel->loc,
                                 .end_loc = kernel->end_loc,
                                 .code.arena = context->transform.module->arena},
                    .plan.over = BC_NONE,
                    .purpose = AD_REPLAYING};
    memcpy(s->function.block, kernel->block, sizeof kernel->block);
    s->function.name = unique_name(s, kernel->name, suffix);
    s->b = (bc_builder){.code = &s->function.code, .loc = kernel->loc};
    s->cursor = bc_variable(&s->b, ad_u32(s, 0));
}

uint32_t ad_sweep_stage(ad_stage *s) {
    /* An `if` that one sweep empties leaves its condition for the next. */
    for (uint32_t before = UINT32_MAX; s->b.code->insts.count < before;) {
        before = s->b.code->insts.count;
        bc_sweep(s->b.code);
    }
    return s->b.code->insts.count;
}

enum { IS_READ = 1, IS_WRITTEN = 2 };

static const uint8_t *find_uses(const ad_stage *s) {
    const bc_code *code = s->b.code;
    uint8_t *uses = BC_NEW(s->tree->arena, uint8_t, code->values.count);
    BC_EACH (const bc_inst, inst, code->insts) {
        for (unsigned k = 0; k < inst->src_count; k++) uses[bc_whole(code, inst->src[k])] |= IS_READ;
        if (bc_op_is(inst->op, BC_IS_ACCESS) && inst->op != BC_LOAD) uses[inst->src[0]] |= IS_WRITTEN;
    }
    return uses;
}

/* Drops the parameters that are not used, and gives whether any is written. */
static bool trim_parameters(ad_stage *s, const uint8_t *uses) {
    bc_function *function = &s->function;
    uint32_t kept = 0;
    bool writes = false;
    for (uint32_t p = 0; p < function->params.count; p++) {
        bc_ref ref = function->code.params.at[p];
        if (!uses[ref]) continue;
        kvm_type *type = &function->code.values.at[ref].type;
        if (type->rank && !(uses[ref] & IS_WRITTEN)) type->access = KVM_IN;
        writes |= uses[ref] & IS_WRITTEN;
        function->params.at[kept] = function->params.at[p];
        function->params.at[kept].type = *type;
        function->code.params.at[kept] = ref;
        s->plan.bindings.at[kept++] = s->plan.bindings.at[p];
    }
    function->params.count = function->code.params.count = s->plan.bindings.count = kept;
    return writes;
}

static bool declare_first(bc_builder *b, const bc_inst *inst, void *context) {
    ad_stage *s = context;
    (void)inst;
    BC_EACH (const bc_inst, declaration, s->declarations) bc_add_copy(b->code, declaration);
    s->declarations.count = 0;
    return false;
}

void ad_end_stage(ad_stage *s) {
    ad_sweep_stage(s);
    if (!trim_parameters(s, find_uses(s))) return;
    bc_rewrite(s->b.code, declare_first, s);
    if (s->function.params.count > BC_MAX_KERNEL_PARAMS)
        ad_refuse(s->tree, &(ad_node){.loc = s->function.loc},
                  "split the kernel, or pass its numbers in an array",
                  "with the adjoints, this kernel's gradient has %u parameters, past the limit of %d",
                  s->function.params.count, BC_MAX_KERNEL_PARAMS);
    bc_module *module = s->context->transform.module;
    s->plan.kernel = module->functions.count;
    BC_PUSH(module->arena, module->functions, s->function);
    BC_PUSH(module->arena, s->context->plan->stages, s->plan);
}

/* ---- Parameters and arrays ---- */

bc_ref ad_declare(ad_stage *s, bc_op op, kvm_scalar type, uint32_t cells) {
    bc_ref array = bc_add_register(s->b.code, (kvm_type){(uint8_t)type, 1, 1, KVM_INOUT}, NULL);
    bc_inst declaration = *bc_emit(&s->b, op, array, ad_u32(s, cells), BC_NONE, BC_NONE);
    s->b.code->insts.count--;
    BC_PUSH(s->tree->arena, s->declarations, declaration);
    return array;
}

static bool is_always_flat(ad_role role) {
    return role == AD_TIES || role == AD_WRITTEN || role == AD_ADDERS || role == AD_COPIES || role == AD_ROWS;
}

static kvm_type type_for(ad_binding binding, kvm_type type) {
    if (binding.role == AD_LENGTH || binding.role == AD_THREADS || ad_is_stale(binding.role))
        return bc_scalar_type(KVM_U32);
    if (binding.role == AD_LOG) return (kvm_type){KVM_U32, 1, 2, KVM_INOUT};
    if (binding.role == AD_ROWS || binding.role == AD_TIES || binding.role == AD_WRITTEN ||
        binding.role == AD_ADDERS)
        return (kvm_type){KVM_U32, 1, 1, KVM_INOUT};
    if (binding.role == AD_PRIMAL && !type.rank) return type;
    if (binding.role == AD_ADJOINT || binding.role == AD_TERMS || binding.role == AD_COPIES)
        type.scalar = bc_widened(type.scalar);
    if (binding.is_flat) type.components = type.rank = 1;
    type.access = binding.role == AD_PRIMAL ? KVM_IN : KVM_INOUT;
    return type;
}

static bc_ref add_binding(ad_stage *s, ad_binding binding, const ad_array *array) {
    static const char *const names[] = {"before", "adjoint", "length",   "threads", "stale", "first",
                                        "count",  "working", "extremes", "terms",   "ties",  "written",
                                        "adders", "copies",  "log",      "rows"};
    kvm_type type = type_for(binding, array ? array->type : (kvm_type){0});
    if (array && array->space == AD_TABLE)
        return bc_table_value(s->b.code, array->table, array->type, array->name);
    if (array && binding.cells && (binding.role == AD_WORKING || binding.role == AD_ADJOINT)) {
        bool is_shared = array->space == AD_SHARED && binding.role == AD_WORKING;
        return ad_declare(s, is_shared ? BC_SHARED : BC_LOCAL, type.scalar, binding.cells);
    }
    if (binding.cells && binding.role == AD_COPIES && s->context->shares_copies)
        return ad_declare(s, BC_SHARED, type.scalar, binding.cells * ad_count_warps(s->tree->kernel));
    bc_param param = {.name = unique_name(s, array ? array->name : "launch", names[binding.role]),
                      .type = type};
    if (array && type.rank && type.components > 1)
        param.rows = s->tree->kernel->params.at[array->number].rows;
    BC_PUSH(s->function.code.arena, s->plan.bindings, binding);
    return bc_add_param(s->context->transform.module, &s->function, param);
}

static bc_ref bind(ad_stage *s, ad_role role, const ad_array *array, uint32_t part, bool is_flat) {
    ad_binding binding = {role, array ? array->number : 0, part, array ? array->cells : 0, is_flat};
    uint32_t *slot = bc_map_slot(s->tree->arena, &s->bound, &binding, sizeof binding);
    if (!*slot) *slot = add_binding(s, binding, array) + 1;
    return *slot - 1;
}

bc_ref ad_bind(ad_stage *s, ad_role role, const ad_array *array, uint32_t part) {
    return bind(s, role, array, part, is_always_flat(role));
}

bc_ref ad_bind_flat(ad_stage *s, ad_role role, const ad_array *array) {
    return bind(s, role, array, 0, true);
}

/* Measuring the array itself lets the passes drop bounds checks, but must not make the tape save it. */
bc_ref ad_length(ad_stage *s, const ad_array *array, unsigned dimension) {
    if (!array->is_needed || s->plan.over != BC_NONE) return ad_bind(s, AD_LENGTH, array, dimension);
    bc_ref length = bc_temporary(&s->b, KVM_U32), primal = ad_bind(s, AD_PRIMAL, array, 0);
    bc_emit(&s->b, BC_LEN, length, primal, BC_NONE, BC_NONE)->aux = dimension;
    return length;
}

bc_ref ad_count_cells(ad_stage *s, const ad_array *array) {
    if (array->cells) return ad_u32(s, array->cells);
    bc_ref cells = ad_u32(s, array->type.components);
    for (unsigned d = 0; d < array->type.rank; d++)
        cells = bc_op2(&s->b, BC_MUL, cells, ad_length(s, array, d));
    return cells;
}

void ad_refuse_unless(ad_stage *s, bc_ref condition, const char *cause, const char *hint) {
    const char *text = bc_sprintf(s->function.code.arena, AD_REFUSAL "%s" AD_WAY_OUT "%s", cause, hint);
    bc_emit(&s->b, BC_ASSERT, BC_NONE, condition, BC_NONE, BC_NONE)->text = text;
}

/* ---- Accesses ---- */

ad_element ad_cell(bc_ref array, bc_ref index) {
    return (ad_element){.array = array, .indices = {index}};
}

ad_element ad_element_of(ad_stage *s, ad_role role, const ad_node *access) {
    bc_builder *b = &s->b;
    const ad_array *array = access->array;
    ad_element element = {.array = ad_bind(s, role, array, 0), .component = access->component};
    for (unsigned d = 0; d < array->type.rank; d++) element.indices[d] = ad_value(s, access->src[d]);
    if (!is_always_flat(role) || array->cells) return element;
    bc_ref cell = bc_to(b, KVM_U32, element.indices[0]);
    for (unsigned d = 1; d < array->type.rank; d++) {
        cell = bc_op2(b, BC_MUL, cell, ad_length(s, array, d));
        cell = bc_op2(b, BC_ADD, cell, bc_to(b, KVM_U32, element.indices[d]));
    }
    return ad_cell(element.array, bc_op_int(b, BC_ADD, bc_op_int(b, BC_MUL, cell, array->type.components),
                                            access->component));
}

bc_ref ad_emit_access(ad_stage *s, bc_op op, ad_element element, bc_ref value, bool has_result) {
    kvm_type type = bc_type_of(s->b.code, element.array);
    bc_ref result = has_result ? bc_temporary(&s->b, bc_widened(type.scalar)) : BC_NONE;
    bc_inst *inst = bc_add_inst(s->b.code, op, has_result, 1u + type.rank + (value != BC_NONE), s->b.loc);
    inst->aux = type.components > 1 ? element.component + 1 : 0;
    inst->src[0] = element.array;
    memcpy(inst->src + 1, element.indices, type.rank * sizeof *inst->src);
    if (value != BC_NONE) inst->src[1 + type.rank] = value;
    if (has_result) inst->dst[0] = result;
    return result;
}

bc_ref ad_load(ad_stage *s, ad_element element) {
    return ad_emit_access(s, BC_LOAD, element, BC_NONE, true);
}

void ad_store(ad_stage *s, ad_element element, bc_ref value) {
    ad_emit_access(s, BC_STORE, element, value, false);
}

void ad_add_to(ad_stage *s, ad_element element, bc_ref term) {
    ad_store(s, element, bc_op2(&s->b, BC_ADD, ad_load(s, element), term));
}

/* ---- Threads and loops ---- */

bc_ref ad_builtin(ad_stage *s, bc_builtin builtin, unsigned axis) {
    if (!s->offset) return bc_component(s->b.code, bc_builtin_value(s->b.code, builtin), axis);
    if (builtin == BC_GDIM) return ad_bind(s, AD_THREADS, NULL, axis);
    if (builtin == BC_GID) return s->gid[axis];
    return bc_op_int(&s->b, builtin == BC_LID ? BC_REM : BC_DIV, s->gid[axis], s->function.block[axis]);
}

bc_ref ad_thread_in_block(ad_stage *s) {
    bc_ref first = bc_op_int(&s->b, BC_MUL, ad_builtin(s, BC_WARP, 0), BC_WARP_SIZE);
    return bc_op2(&s->b, BC_ADD, first, ad_builtin(s, BC_LANE, 0));
}

bc_ref ad_block_in_launch(ad_stage *s) {
    bc_builder *b = &s->b;
    bc_ref block = ad_builtin(s, BC_BID, 2);
    for (unsigned axis = 2; axis--;) {
        bc_ref last = bc_op_int(b, BC_SUB, ad_builtin(s, BC_GDIM, axis), 1);
        bc_ref count = bc_op_int(b, BC_ADD, bc_op_int(b, BC_DIV, last, s->function.block[axis]), 1);
        block = bc_op2(b, BC_ADD, bc_op2(b, BC_MUL, block, count), ad_builtin(s, BC_BID, axis));
    }
    return block;
}

void ad_emit_effect(ad_stage *s, bc_op op) {
    bc_emit(&s->b, op, BC_NONE, BC_NONE, BC_NONE, BC_NONE);
}

bc_ref ad_begin_for(ad_stage *s, bc_ref from, uint32_t to) {
    bc_ref counter = bc_variable(&s->b, from);
    bc_loop(&s->b);
    bc_break(&s->b, bc_op_int(&s->b, BC_GE, counter, to));
    return counter;
}

void ad_end_for(ad_stage *s, bc_ref counter, uint32_t step) {
    bc_emit(&s->b, BC_ADD, counter, counter, ad_u32(s, step), BC_NONE);
    bc_end(&s->b);
}

void ad_clear(ad_stage *s, ad_space space, bc_ref array, bc_ref first, uint32_t cells) {
    bool is_shared = space == AD_SHARED;
    bc_ref cell = ad_begin_for(s, is_shared ? ad_thread_in_block(s) : ad_u32(s, 0), cells);
    bc_ref zero = ad_zero(s, bc_widened(bc_scalar_of(s->b.code, array)));
    ad_store(s, ad_cell(array, bc_op2(&s->b, BC_ADD, first, cell)), zero);
    ad_end_for(s, cell, is_shared ? bc_block_threads(s->tree->kernel) : 1);
}
