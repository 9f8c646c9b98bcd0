/* From lowered host code to the interpreter's operations: structured flow becomes jumps. */
#include "vm/host/program.h"

#include "assembler/assembler.h"
#include "bytecode/eval.h"
#include "bytecode/gradient/host.h"
#include "exec_cpu/check/program.h"
#include "exec_cpu/cpu.h"

typedef struct translation {
    const kvm_function *function;
    vm_program_form form;
    bc_arena *arena;
    vm_program *program;
    kvm_error error;
} translation;

static void choose_jump(const bc_code *code, const uint32_t *partners, uint32_t at, vm_op *op) {
    const bc_inst *inst = op->inst;
    uint32_t partner = partners[at];
    op->action = inst->src_count ? VM_DO_JUMP_IF : VM_DO_JUMP;
    if (inst->op == BC_IF) op->action = VM_DO_JUMP_UNLESS;
    if (inst->op == BC_BREAK)
        op->aux = partners[partner] + 1;
    else if (inst->op == BC_LOOP || (inst->op == BC_END && code->insts.at[partner].op != BC_LOOP))
        op->aux = at + 1;
    else
        op->aux = partner + 1;
}

static void choose_pure(const bc_code *code, vm_op *op) {
    const bc_inst *inst = op->inst;
    kvm_scalar type = bc_scalar_of(code, inst->src[inst->op == BC_SELECT ? 2 : 0]);
    op->type = (uint8_t)type;
    op->result = (uint8_t)bc_scalar_of(code, op->dst);
    op->action = inst->op == BC_COPY ? VM_DO_COPY : VM_DO_EVAL;
    if (!bc_is_int(type)) return;
    op->sign = bc_is_signed(type) ? bc_type_mask(type) / 2 + 1 : 0;
    op->mask = bc_type_mask(op->result);
    if ((inst->op == BC_TO || inst->op == BC_BITS) && bc_is_int(op->result)) op->action = VM_DO_CONVERT;
    if (inst->op == BC_ADD) op->action = VM_DO_ADD;
    if (inst->op == BC_MUL) op->action = VM_DO_MUL;
    if (inst->op == BC_LT) op->action = VM_DO_LESS;
    if (inst->op == BC_LE) op->action = VM_DO_AT_MOST;
}

static vm_op translate_inst(const bc_code *code, const uint32_t *partners, uint32_t at) {
    const bc_inst *inst = &code->insts.at[at];
    vm_op op = {.action = VM_DO_OTHER,
                .op = (uint8_t)inst->op,
                .dst = inst->dst_count ? inst->dst[0] : 0,
                .a = inst->src_count > 0 ? inst->src[0] : 0,
                .b = inst->src_count > 1 ? inst->src[1] : 0,
                .c = inst->src_count > 2 ? inst->src[2] : 0,
                .inst = inst};
    if (bc_op_is(inst->op, BC_IS_FLOW) && inst->op != BC_RETURN) {
        choose_jump(code, partners, at, &op);
    } else if (inst->op == BC_LOAD || inst->op == BC_STORE) {
        op.action = inst->op == BC_LOAD ? VM_DO_LOAD : VM_DO_STORE;
        op.type = (uint8_t)bc_scalar_of(code, op.a);
        op.size = bc_is_storage_only(op.type) ? 0 : bc_scalar_size(op.type);
        op.aux = bc_access_component(inst);
    } else if (inst->op == BC_LEN) {
        op.action = VM_DO_LEN;
        op.aux = inst->aux;
    } else if (inst->op == BC_CHECK_INDEX) {
        op.action = VM_DO_CHECK_INDEX;
    } else if (bc_op_is(inst->op, BC_IS_MATH)) {
        op.action = VM_DO_COPY; /* see CHK_INSIDE_MATH */
        op.a = inst->src[inst->src_count - 1];
    } else if (bc_can_eval(inst->op) && !bc_type_of(code, op.dst).rank) {
        choose_pure(code, &op);
    }
    return op;
}

/* Drops the jumps to the next operation, which a LOOP and an IF's END are. */
static const vm_op *drop_idle_jumps(bc_arena *scratch, vm_op *ops, uint32_t count) {
    uint32_t *moved_to = BC_NEW(scratch, uint32_t, count), kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        moved_to[i] = kept;
        if (ops[i].action != VM_DO_JUMP || ops[i].aux != i + 1) ops[kept++] = ops[i];
    }
    for (uint32_t i = 0; i < kept; i++)
        if (bc_op_is(ops[i].op, BC_IS_FLOW)) ops[i].aux = moved_to[ops[i].aux];
    return ops;
}

static void lay_out_frame(bc_arena *arena, vm_program *program) {
    const bc_code *code = program->code;
    uint64_t *slots = BC_NEW(arena, uint64_t, code->values.count);
    for (bc_ref ref = 0; ref < code->values.count; ref++) {
        if (bc_is_constant(code, ref)) slots[ref] = code->values.at[ref].bits;
        if (bc_type_of(code, ref).rank) BC_PUSH(arena, program->arrays, ref);
    }
    program->slots = slots;
}

static bc_code *lower(translation *t) {
    const kvm_module *module = t->function->module;
    uint32_t number = t->function->number;
    if (t->form == VM_PLAIN)
        return bc_lower_host(t->arena, module->code, number, &module->vm->settings, &t->error);
    if (t->form == VM_PROBED) return chk_lower_host(t->arena, module->code, number, &t->error);
    const bc_target *target = t->form & VM_PROBED ? &chk_target : &(bc_target){.wide = true};
    bc_code *code = bc_lower_traced_host(t->arena, module->code, number, target, &t->error);
    if (t->form & VM_PROBED) chk_write_out_math(code);
    return code;
}

static void translate(void *context) {
    translation *t = context;
    const kvm_module *module = t->function->module;
    bc_arena *arena = t->arena = bc_arena_child(module->arena);
    bc_code *code = lower(t);
    if (t->form & VM_PROBED) vm_add_probes(code, t->function->code);
    bc_add_inst(code, BC_RETURN, 0, 0, t->function->code->end_loc);

    bc_arena *scratch = bc_arena_child(arena);
    const uint32_t *partners = bc_partners(scratch, code);
    vm_op *ops = BC_NEW(arena, vm_op, code->insts.count);
    for (uint32_t i = 0; i < code->insts.count; i++) ops[i] = translate_inst(code, partners, i);
    t->program = BC_NEW(arena, vm_program, 1);
    *t->program = (vm_program){
        .function = t->function->code, .code = code, .ops = drop_idle_jumps(scratch, ops, code->insts.count)};
    lay_out_frame(arena, t->program);
    t->program->has_routine = cpu_has_routine(&module->vm->settings, t->function->code->name) &&
                              asm_is_library_func(scratch, module->code, t->function->number);
    bc_arena_free(scratch);
}

static kvm_status make_program(kvm_function *function, vm_program_form form, kvm_error *error) {
    translation t = {.function = function, .form = form};
    kvm_status status = vm_try(function->module->arena, translate, &t, &t.error);
    if (status) {
        bc_arena_free(t.arena);
        *error = t.error;
    } else {
        atomic_store(&function->programs[form], t.program);
    }
    return status;
}

kvm_status vm_program_of(kvm_function *function, vm_program_form form, const vm_program **program,
                         kvm_error *error) {
    *program = atomic_load(&function->programs[form]);
    if (*program) return KVM_OK;
    uv_mutex_lock(&function->module->lock);
    kvm_status status = atomic_load(&function->programs[form]) ? KVM_OK : make_program(function, form, error);
    uv_mutex_unlock(&function->module->lock);
    *program = atomic_load(&function->programs[form]);
    return status;
}
