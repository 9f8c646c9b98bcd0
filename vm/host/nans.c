/* The NaN check of a host function. As in a kernel, a slot that holds a NaN has a note of where it came from;
 * see exec_cpu/check/nans.h. Checked code has a *probe*, a NOP that comes here, beside each instruction that
 * matters. */
#include "exec_cpu/check/nans.h"

#include "bytecode/builder.h"
#include "bytecode/gradient/host.h"
#include "bytecode/report.h"
#include "vm/host/machine.h"
#include "vm/sched/failure.h"
#include "vm/values.h"

#include <stdio.h>

typedef struct vm_nan {
    chk_nan note;
    const vm_program *program;    /* that has the note's instruction */
    uint32_t shape[KVM_MAX_RANK]; /* of the array that it came in with */
} vm_nan;

/* ---- Which instructions matter ---- */

static bool is_float(const bc_code *code, bc_ref ref) {
    return !bc_type_of(code, ref).rank && bc_is_float(bc_scalar_of(code, ref));
}

static bool has_float(const bc_code *code, const bc_ref *refs, uint32_t count) {
    for (uint32_t k = 0; k < count; k++)
        if (is_float(code, refs[k])) return true;
    return false;
}

static bool computes(bc_op op) {
    return bc_can_eval(op) || bc_op_is(op, BC_IS_MATH);
}

static void add_probe(bc_builder *b, vm_probe_kind kind) {
    bc_add_inst(b->code, BC_NOP, 0, 0, b->loc)->aux = kind;
}

static bool surround(bc_builder *b, const bc_inst *inst, void *context) {
    const bc_function *function = context;
    bc_op op = inst->op;
    if (!b->code->insts.count) add_probe(b, VM_PROBE_ENTRY);
    if (inst->origin == CHK_INSIDE_MATH || (op == BC_CALL && bc_is_hook(inst))) return false;
    bool takes = has_float(b->code, inst->src, inst->src_count);
    bool gives = has_float(b->code, inst->dst, inst->dst_count);
    bool passes_on = op == BC_STORE || op == BC_FILL || op == BC_CALL || op == BC_RETURN || op == BC_TO;
    if ((gives && computes(op)) || (takes && passes_on)) add_probe(b, VM_PROBE_NEXT);
    bc_emit_copy(b, inst);
    bool is_local = op == BC_ALLOC && function->code.insts.at[inst->origin].op == BC_LOCAL;
    if (is_local || (gives && (op == BC_LOAD || op == BC_CALL)) || (takes && bc_op_is(op, BC_IS_LAUNCH)))
        add_probe(b, VM_PROBE_LAST);
    return true;
}

void vm_add_probes(bc_code *code, const bc_function *function) {
    bc_rewrite(code, surround, (void *)function);
}

/* ---- Notes ---- */

static const vm_frame *top(const vm_machine *m) {
    return &m->frames[m->depth - 1];
}

static const bc_code *code_of(const vm_machine *m) {
    return top(m)->program->code;
}

static vm_slot slot_of(const vm_machine *m, bc_ref ref) {
    return m->slots[top(m)->base + ref];
}

static bool holds_nan(const vm_machine *m, bc_ref ref) {
    return is_float(code_of(m), ref) && chk_is_nan(bc_scalar_of(code_of(m), ref), slot_of(m, ref).bits);
}

static vm_nan new_note(const vm_machine *m, const bc_inst *inst, chk_nan_kind kind, uint64_t first) {
    return (vm_nan){.note = {inst, kind, {first}}, .program = top(m)->program};
}

/* The first VM_MAX_PASSED notes are those of `passed`. */
static size_t place_of(const vm_machine *m, bc_ref ref) {
    return VM_MAX_PASSED + top(m)->base + ref;
}

static vm_nan note_of(const vm_machine *m, const bc_inst *use, bc_ref ref) {
    return bc_is_constant(code_of(m), ref) ? new_note(m, use, CHK_NAN_OF_LITERAL, 0)
                                           : m->nans[place_of(m, ref)];
}

static kvm_status set_note(vm_machine *m, size_t place, vm_nan nan) {
    vm_nan *nans = vm_grow(&m->vm->options.allocator, m->nans, &m->nan_capacity, place + 1, sizeof *nans);
    if (!nans) return bc_out_of_memory(&m->error);
    (m->nans = nans)[place] = nan;
    return KVM_OK;
}

/* ---- Findings ---- */

static bc_kernel kernel_of(const vm_machine *m, const vm_program *program) {
    return (bc_kernel){.module = m->module->code, .function = program->function, .code = *program->code};
}

static chk_memory memory_of(const vm_machine *m, const vm_program *program, bc_ref array,
                            const uint32_t *shape) {
    chk_memory memory = {.value = &program->code->values.at[array],
                         .rows = bc_rows_of(m->module->code, program->code, array)};
    memcpy(memory.shape, shape, sizeof memory.shape);
    return memory;
}

static void describe(const vm_machine *m, const vm_nan *nan, const char *fate, kvm_error *error) {
    bc_kernel kernel = kernel_of(m, nan->program);
    chk_memory memory = {0};
    if (nan->note.kind == CHK_NAN_OF_ARRAY)
        memory = memory_of(m, nan->program, nan->note.inst->src[0], nan->shape);
    chk_describe_nan(&kernel, &nan->note, &memory, fate, error);
    if (nan->note.kind == CHK_NAN_OF_ARGUMENT) return;
    bc_set_place(kernel.module, nan->note.inst->loc, &error->at);
}

static kvm_status report(vm_machine *m, vm_nan nan, const bc_inst *use, const char *verb,
                         const char *object) {
    bc_kernel kernel = kernel_of(m, top(m)->program);
    char fate[sizeof m->error.message];
    (void)snprintf(fate, sizeof fate, "%s %s at %s", verb, object, chk_name_place(&kernel, use).text);
    describe(m, &nan, fate, &m->error);
    if (m->depth > 1) bc_set_place(kernel.module, m->frames[0].at->inst->loc, &m->error.call);
    return KVM_ERROR_TRAP;
}

/* A kernel knows only that a NaN came in with an argument. If that ends the launch, this says where from. */
static kvm_status explain_launch(vm_machine *m, const bc_inst *inst) {
    const bc_function *kernel = &m->module->code->functions.at[inst->aux];
    const bc_ref *operand = inst->src;
    kvm_status status = KVM_OK;
    BC_EACH (const bc_param, param, kernel->params)
        for (unsigned k = 0; k < vm_slots_of(param->type); k++, operand++) {
            if (!holds_nan(m, *operand)) continue;
            if (!status) status = vm_host_sync(m);
            vm_nan nan = note_of(m, inst, *operand);
            vm_lock(m->vm);
            vm_failure *failure = m->call->task->failure;
            const char *fate = failure ? chk_fate_of_argument(&failure->error, kernel, param) : NULL;
            if (fate && nan.note.kind != CHK_NAN_OF_ARGUMENT) {
                kvm_error explained = failure->error, *error = &failure->error;
                describe(m, &nan, fate, &explained);
                bc_copy_text(error->message, sizeof error->message, explained.message);
                bc_copy_text(error->hint, sizeof error->hint, explained.hint);
                error->at = explained.at;
                error->call.line = 0;
            }
            vm_unlock(m->vm);
        }
    return status;
}

/* ---- Arrays ---- */

static uint64_t cell_of(const vm_machine *m, const bc_inst *access) {
    return slot_of(m, access->src[1]).bits * slot_of(m, access->src[0]).array->type.components +
           bc_access_component(access);
}

static vm_nan note_of_cell(const vm_machine *m, const bc_inst *access) {
    const vm_array *array = slot_of(m, access->src[0]).array;
    if (array->storage->nans) return array->storage->nans[cell_of(m, access)];
    vm_nan nan = new_note(m, access, CHK_NAN_OF_ARRAY, cell_of(m, access));
    memcpy(nan.shape, array->shape, sizeof nan.shape);
    return nan;
}

/* A local array is a variable, so a NaN in it is no finding yet. */
static kvm_status store_nan(vm_machine *m, const bc_inst *access, vm_nan nan) {
    const vm_array *array = slot_of(m, access->src[0]).array;
    vm_storage *storage = array->storage;
    if (!storage->local_cells) {
        chk_memory memory = memory_of(m, top(m)->program, access->src[0], array->shape);
        return report(m, nan, access, access->op == BC_ATOMIC_ADD ? "added to" : "stored in",
                      chk_name_cell(&memory, cell_of(m, access)).text);
    }
    if (!storage->nans)
        storage->nans = vm_alloc(&m->vm->options.allocator, storage->local_cells * sizeof nan);
    if (!storage->nans) return bc_out_of_memory(&m->error);
    storage->nans[cell_of(m, access)] = nan;
    return KVM_OK;
}

kvm_status vm_probe_atomic(vm_machine *m, const bc_inst *inst, uint64_t old, uint64_t updated) {
    kvm_scalar type = bc_scalar_of(code_of(m), inst->src[0]);
    bool was_nan = chk_is_nan(type, old);
    vm_nan before = was_nan ? note_of_cell(m, inst) : (vm_nan){0};
    kvm_status status = KVM_OK;
    if (inst->op != BC_ATOMIC_LOAD && chk_is_nan(type, updated)) {
        bc_ref value = inst->src[inst->src_count - 1];
        vm_nan made = new_note(m, inst, CHK_NAN_OF_OPERANDS, old);
        made.note.operands[1] = slot_of(m, value).bits;
        status = store_nan(m, inst, holds_nan(m, value) ? note_of(m, inst, value) : was_nan ? before : made);
    }
    return status || !was_nan || !inst->dst_count ? status : set_note(m, place_of(m, inst->dst[0]), before);
}

/* ---- Probes ---- */

static kvm_status compute(vm_machine *m, const bc_inst *inst) {
    const bc_code *code = code_of(m);
    kvm_scalar type = bc_scalar_of(code, inst->src[inst->op == BC_SELECT ? 2 : 0]);
    kvm_scalar result = bc_scalar_of(code, inst->dst[0]);
    if (!bc_is_float(result))
        return bc_is_int(result) && holds_nan(m, inst->src[0])
                   ? report(m, note_of(m, inst, inst->src[0]), inst, "converted to", bc_scalar_name(result))
                   : KVM_OK;
    vm_nan made = new_note(m, inst, CHK_NAN_OF_OPERANDS, 0);
    uint64_t *x = made.note.operands;
    for (unsigned k = 0; k < inst->src_count; k++) x[k] = slot_of(m, inst->src[k]).bits;
    uint64_t bits = bc_op_is(inst->op, BC_IS_MATH) ? x[inst->src_count - 1]
                                                   : bc_eval(inst->op, type, result, x[0], x[1], x[2]);
    if (!chk_is_nan(result, bits)) return KVM_OK;
    unsigned source = chk_find_nan_operand(code, &made.note);
    return set_note(m, place_of(m, inst->dst[0]),
                    source == BC_NONE ? made : note_of(m, inst, inst->src[source]));
}

static kvm_status probe_next(vm_machine *m, const bc_inst *inst) {
    if (computes(inst->op)) return compute(m, inst);
    kvm_status status = KVM_OK;
    for (unsigned k = 0; !status && k < inst->src_count; k++) {
        if (!holds_nan(m, inst->src[k])) continue;
        vm_nan nan = note_of(m, inst, inst->src[k]);
        const char *name = code_of(m)->values.at[inst->src[0]].name;
        status = inst->op == BC_STORE  ? store_nan(m, inst, nan)
                 : inst->op == BC_FILL ? report(m, nan, inst, "filled into", name ? name : "array")
                                       : set_note(m, k, nan);
    }
    return status;
}

/* A function's parameters, or a call's results. */
static kvm_status receive(vm_machine *m, const bc_ref *refs, uint32_t count, bool is_from_caller) {
    kvm_status status = KVM_OK;
    for (uint32_t k = 0; !status && k < count; k++)
        if (holds_nan(m, refs[k]))
            status = set_note(m, place_of(m, refs[k]),
                              is_from_caller ? new_note(m, NULL, CHK_NAN_OF_ARGUMENT, refs[k]) : m->nans[k]);
    return status;
}

static kvm_status probe_last(vm_machine *m, const bc_inst *inst) {
    if (bc_op_is(inst->op, BC_IS_LAUNCH)) return explain_launch(m, inst);
    if (inst->op == BC_CALL) return receive(m, inst->dst, inst->dst_count, false);
    if (inst->op == BC_LOAD)
        return holds_nan(m, inst->dst[0]) ? set_note(m, place_of(m, inst->dst[0]), note_of_cell(m, inst))
                                          : KVM_OK;
    const vm_array *local = slot_of(m, inst->dst[0]).array;
    local->storage->local_cells =
        vm_array_bytes(local->type, local->shape) / bc_scalar_size(local->type.scalar);
    return KVM_OK;
}

kvm_status vm_run_probe(vm_machine *m, const bc_inst *nop) {
    if (nop->aux == VM_PROBE_ENTRY)
        return receive(m, code_of(m)->params.at, code_of(m)->params.count, m->depth == 1);
    return nop->aux == VM_PROBE_NEXT ? probe_next(m, nop + 1) : probe_last(m, nop - 1);
}
