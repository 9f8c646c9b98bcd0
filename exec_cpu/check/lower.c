/* Lowers a kernel with only the passes that keep every access and every operation that the user wrote. */
#include "bytecode/marks.h"
#include "bytecode/math/math.h"
#include "bytecode/passes/passes.h"
#include "bytecode/pipeline.h"
#include "exec_cpu/check/program.h"

static bool keeps_math(bc_op op, kvm_scalar type, bool fast) {
    (void)type, (void)fast;
    return bc_op_is(op, BC_IS_MATH);
}

const bc_target chk_target = {.wide = true, .keeps = keeps_math};

bool chk_is_shader(const bc_function *kernel) {
    BC_EACH (const bc_param, param, kernel->params)
        if (param->binding) return true;
    return false;
}

static bool is_mark(const bc_inst *inst, const char *text) {
    return inst->op == BC_ASSERT && inst->src_count == 2 && !strcmp(inst->text, text);
}

typedef struct marked_part {
    bc_ref mask; /* BC_NONE if the next access is to a whole scalar */
    bool is_plain;
} marked_part;

/* Gives an access to a part of a word its mask, and the opcode that the shader's author wrote. */
static bool restore_part(bc_builder *b, const bc_inst *inst, void *context) {
    marked_part *next = context, part = *next;
    if (is_mark(inst, BC_PLAIN_PART) || is_mark(inst, BC_ATOMIC_PART))
        *next = (marked_part){inst->src[1], is_mark(inst, BC_PLAIN_PART)};
    if (part.mask == BC_NONE || !bc_op_is(inst->op, BC_IS_ACCESS)) return false;
    next->mask = BC_NONE;
    bool stores = part.is_plain && !inst->dst_count;
    if (stores && inst->op == BC_ATOMIC_AND) return true;
    bc_ref operands[5];
    memcpy(operands, inst->src, inst->src_count * sizeof *operands);
    bc_inst access = *inst;
    access.src = operands;
    access.src[access.src_count++] = part.mask;
    if (stores && inst->op == BC_ATOMIC_OR) access.op = BC_STORE;
    if (part.is_plain && inst->op == BC_ATOMIC_LOAD) access.op = BC_LOAD;
    bc_emit_copy(b, &access);
    return true;
}

/* For `v[i].xy`, SPIR-V loads the whole vector. The other components are at most decoded, and never used. */
static void drop_unused_loads(bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    uint32_t *uses = bc_count_uses(scratch, code);
    for (uint32_t i = code->insts.count; i-- > 0;) {
        bc_inst *inst = &code->insts.at[i];
        if ((inst->op != BC_LOAD && !bc_op_is(inst->op, BC_IS_PURE)) || uses[inst->dst[0]]) continue;
        for (unsigned k = 0; k < inst->src_count; k++) uses[inst->src[k]]--;
        inst->op = BC_NOP;
    }
    bc_compact(code);
    bc_arena_free(scratch);
}

static bool write_out_math(bc_builder *b, const bc_inst *inst, void *context) {
    (void)context;
    if (!bc_op_is(inst->op, BC_IS_MATH)) return false;
    bc_builder inside = {b->code, b->loc, CHK_INSIDE_MATH};
    bc_ref x = inst->src[0], y = inst->src_count > 1 ? inst->src[1] : BC_NONE;
    bc_ref result = bc_emit_math(&inside, inst->op, x, y);
    bc_emit(b, inst->op, inst->dst[0], x, y == BC_NONE ? result : y, y == BC_NONE ? BC_NONE : result);
    return true;
}

void chk_write_out_math(bc_code *code) {
    bc_rewrite(code, write_out_math, NULL);
}

static void run_passes(void *context) {
    bc_pipeline *p = context;
    bc_kernel *kernel = p->kernel;
    bc_code *code = &kernel->code;
    bc_inline(code, kernel->module, kernel->function);
    bc_unchain(code);
    bc_expand(code, p->target, false);
    chk_write_out_math(code);
    bc_add_checks(code, kernel->module, p->target->wide);
    if (kernel->function->kind != KVM_KERNEL) return;
    bc_rewrite(code, restore_part, &(marked_part){.mask = BC_NONE});
    if (chk_is_shader(kernel->function)) drop_unused_loads(code);
}

static bc_kernel *lower(bc_arena *arena, const bc_module *module, uint32_t function, kvm_error *error) {
    bc_pipeline p = bc_start_pipeline(arena, module, function, &chk_target, error);
    bc_run_pipeline(&p, run_passes, &p);
    return p.kernel;
}

bc_code *chk_lower_host(bc_arena *arena, const bc_module *module, uint32_t function, kvm_error *error) {
    return &lower(arena, module, function, error)->code;
}

const bc_kernel *chk_lower(bc_arena *arena, const kvm_kernel_source *source, kvm_error *error) {
    return lower(arena, source->internal, source->function, error);
}
