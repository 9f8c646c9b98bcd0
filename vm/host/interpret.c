/* The interpreter of host functions. Calls nest on a stack of its own, so their depth costs only memory. */
#include "bytecode/eval.h"
#include "bytecode/gradient/host.h"
#include "bytecode/op_cases.h"
#include "bytecode/report.h"
#include "vm/device/device.h"
#include "vm/host/machine.h"

static vm_frame *top(const vm_machine *m) {
    return &m->frames[m->depth - 1];
}

/* A checking device's index is its kvm_check bits. */
static bool finds_nans(const vm_machine *m) {
    const kvm_device *device = m->call->device;
    return device->driver->is_checker && device->index & KVM_CHECK_NAN;
}

static bool is_array(const bc_code *code, bc_ref ref) {
    return bc_type_of(code, ref).rank;
}

/* Copies slots out, with a reference to each array. */
static void read_slots(const bc_code *code, const vm_slot *slots, const bc_ref *refs, size_t count,
                       vm_slot *out) {
    for (size_t i = 0; i < count; i++) {
        out[i] = slots[refs[i]];
        if (is_array(code, refs[i])) vm_array_retain(out[i].array);
    }
}

/* Moves values in, with their references. */
static void write_slots(vm_machine *m, const bc_code *code, vm_slot *slots, const bc_ref *refs, size_t count,
                        const vm_slot *in) {
    for (size_t i = 0; i < count; i++) {
        if (is_array(code, refs[i])) vm_array_release(m, slots[refs[i]].array);
        slots[refs[i]] = in[i];
    }
}

void vm_drop_passed(vm_machine *m, const bc_param *params, uint32_t count) {
    const vm_slot *slot = m->passed;
    for (uint32_t i = 0; i < count; slot += vm_slots_of(params[i++].type))
        if (params[i].type.rank) vm_array_release(m, slot->array);
}

static kvm_status make_room(vm_machine *m, size_t slot_count) {
    const kvm_allocator *allocator = &m->vm->options.allocator;
    vm_frame *frames = vm_grow(allocator, m->frames, &m->frame_capacity, m->depth + 1, sizeof *frames);
    if (frames) m->frames = frames;
    /* One more, since an operation without an operand reads slot 0 all the same. */
    vm_slot *slots =
        vm_grow(allocator, m->slots, &m->slot_capacity, m->slot_count + slot_count + 1, sizeof *slots);
    if (slots) m->slots = slots;
    if (frames && slots) return KVM_OK;
    bc_out_of_memory(&m->error);
    return KVM_ERROR_MEMORY;
}

/* Takes the arguments' references, whether or not it succeeds. */
static kvm_status push_frame(vm_machine *m, kvm_function *function) {
    const vm_program *program;
    vm_program_form form = (m->is_traced ? VM_TRACED : 0) | (finds_nans(m) ? VM_PROBED : 0);
    kvm_status status = vm_program_of(function, form, &program, &m->error);
    if (!status) status = make_room(m, program->code->values.count);
    if (status) {
        vm_drop_passed(m, function->code->params.at, function->code->params.count);
        return status;
    }
    const bc_code *code = program->code;
    vm_slot *slots = m->slots + m->slot_count;
    m->frames[m->depth++] = (vm_frame){.program = program, .at = program->ops, .base = m->slot_count};
    m->slot_count += code->values.count;
    memcpy(slots, program->slots, code->values.count * sizeof *slots);
    write_slots(m, code, slots, code->params.at, code->params.count, m->passed);
    BC_EACH (const bc_ref, ref, program->arrays) {
        const bc_value *value = &code->values.at[*ref];
        if (!status && value->kind == BC_TABLE)
            status = vm_array_table(m, (uint32_t)value->bits, &slots[*ref].array);
    }
    return status;
}

static void pop_frame(vm_machine *m) {
    const vm_frame *frame = top(m);
    BC_EACH (const bc_ref, ref, frame->program->arrays)
        vm_array_release(m, m->slots[frame->base + *ref].array);
    m->slot_count = frame->base;
    m->depth--;
}

static kvm_status call(vm_machine *m, const bc_code *code, const bc_inst *inst, const vm_slot *slots) {
    /* Calls can take exponential time without any loop. */
    kvm_status status = vm_host_check_stop(m);
    bool is_queued = false;
    if (!status && !m->is_traced) status = vm_host_try_routine(m, inst, slots, &is_queued);
    if (is_queued && !status) top(m)->at++;
    if (is_queued || status) return status;
    read_slots(code, slots, inst->src, inst->src_count, m->passed);
    return push_frame(m, &m->module->functions[inst->aux]);
}

static void leave(vm_machine *m, const bc_inst *inst) {
    const vm_program *callee = top(m)->program;
    read_slots(callee->code, m->slots + top(m)->base, inst->src, inst->src_count, m->passed);
    pop_frame(m);
    if (!m->depth) return;
    vm_frame *caller = top(m);
    const bc_inst *site = caller->at++->inst;
    if (site->dst_count)
        write_slots(m, caller->program->code, m->slots + caller->base, site->dst, inst->src_count, m->passed);
    else if (inst->src_count)
        vm_drop_passed(m, callee->function->results.at, callee->function->results.count);
}

static kvm_status check(vm_machine *m, const bc_code *code, const bc_inst *inst, const vm_slot *slots) {
    uint64_t values[BC_MAX_TRAP_VALUES] = {0};
    for (unsigned i = 0; i < inst->src_count; i++) values[i] = slots[inst->src[i]].bits;
    if (bc_check_passes(inst->op, bc_scalar_of(code, inst->src[0]), values[0], values[1])) return KVM_OK;
    bc_describe_trap(m->module->code, code, inst, values, &m->error);
    if (m->depth > 1) bc_set_place(m->module->code, m->frames[0].at->inst->loc, &m->error.call);
    return KVM_ERROR_TRAP;
}

static kvm_status alloc(vm_machine *m, const bc_code *code, const bc_inst *inst, vm_slot *slots) {
    uint32_t shape[KVM_MAX_RANK] = {0};
    for (unsigned d = 0; d < inst->src_count; d++) shape[d] = (uint32_t)slots[inst->src[d]].bits;
    vm_slot *result = &slots[inst->dst[0]];
    vm_array_release(m, result->array);
    result->array = NULL;
    return vm_array_alloc(m, bc_type_of(code, inst->dst[0]), shape, &result->array);
}

static kvm_status view_row(vm_machine *m, const bc_code *code, const bc_inst *inst, vm_slot *slots) {
    const vm_array *whole = slots[inst->src[0]].array;
    kvm_scalar type = bc_scalar_of(code, inst->src[1]);
    uint64_t index = slots[inst->src[1]].bits;
    if ((uint64_t)bc_sign_extend(type, index) >= whole->shape[0]) {
        const char *name = code->values.at[inst->src[0]].name;
        return bc_fail(&m->error, KVM_ERROR_TRAP, "%.200s[%s] is out of bounds: dimension 0 has length %u",
                       name ? name : "array", bc_format_number(type, index).text, whole->shape[0]);
    }
    vm_slot row;
    kvm_status status = vm_array_row(m, whole, (uint32_t)index, &row.array);
    if (!status) write_slots(m, code, slots, inst->dst, 1, &row);
    return status;
}

/* Nothing else is running on the array, so an atomic is a load and a store. */
static kvm_status atomic(vm_machine *m, const bc_inst *inst, vm_slot *slots) {
    vm_array *array = slots[inst->src[0]].array;
    bool stores = inst->op != BC_ATOMIC_LOAD;
    bool is_at_hand = stores ? array->storage->can_store : array->storage->can_load;
    bool is_remote = !is_at_hand && vm_array_stays_remote(m, array);
    kvm_scalar type = array->type.scalar;
    uint64_t index = slots[inst->src[1]].bits * array->type.components + bc_access_component(inst), old = 0;
    kvm_status status = is_remote    ? vm_remote_load(m, array, index, &old, inst->loc)
                        : is_at_hand ? KVM_OK
                                     : vm_array_await(m, array, stores, inst->loc);
    if (status) return status;
    if (!is_remote) old = bc_load_scalar(type, vm_array_memory(array), index);
    uint64_t value = slots[inst->src[inst->src_count - 1]].bits;
    uint64_t updated = stores ? bc_eval_atomic(inst->op, type, old, slots[inst->src[2]].bits, value) : old;
    if (finds_nans(m)) status = vm_probe_atomic(m, inst, old, updated);
    if (stores && !status) {
        if (is_remote)
            status = vm_remote_store(m, array, index, updated, inst->loc);
        else
            bc_store_scalar(type, vm_array_memory(array), index, updated);
    }
    if (inst->dst_count) slots[inst->dst[0]].bits = old;
    return status;
}

/* A copy of an array's reference, or a swap. */
static void assign(vm_machine *m, const bc_code *code, const bc_inst *inst, vm_slot *slots) {
    vm_slot values[2];
    read_slots(code, slots, inst->src, inst->src_count, values);
    write_slots(m, code, slots, inst->dst, inst->src_count, values);
}

static kvm_status run_other(vm_machine *m, const bc_code *code, const bc_inst *inst, vm_slot *slots) {
    switch ((bc_op)inst->op) {
    case BC_CASES_ATOMIC: return atomic(m, inst, slots);
    case BC_CASES_CHECKS: return check(m, code, inst, slots);
    case BC_LAUNCH_THREADS:
    case BC_LAUNCH_BLOCKS:
    case BC_LAUNCH_COVER: return vm_host_launch(m, inst, slots);
    case BC_COPY:
    case BC_SWAP: assign(m, code, inst, slots); return KVM_OK;
    case BC_ALLOC: return alloc(m, code, inst, slots);
    case BC_ROW: return view_row(m, code, inst, slots);
    case BC_FILL: return vm_host_fill(m, inst, slots);
    case BC_COPY_ARRAY: return vm_host_copy(m, inst, slots);
    case BC_PRINT: return vm_host_print(m, code, inst, slots);
    case BC_SYNC: return vm_host_sync(m);
    case BC_FENCE: return KVM_OK;
    /* program.c gives these an action, or the caller of this function does them. */
    case BC_CASES_CONVERSIONS:
    case BC_CASES_ON_NUMBERS:
    case BC_CASES_ON_FLOATS:
    case BC_CASES_ON_INTEGERS:
    case BC_CASES_STEPS:
    case BC_CASES_FLOW:
    case BC_SELECT:
    case BC_LEN:
    case BC_LOAD:
    case BC_STORE:
    case BC_CALL:
    /* No lowered host function has these. */
    case BC_RAND_U32:
    case BC_CASES_MATH:
    case BC_CASES_WARP:
    case BC_CASES_BLOCK:
    case BC_CASES_UNLOWERED: break;
    }
    return bc_fail(&m->error, KVM_ERROR_UNSUPPORTED, "a host function cannot run '%s'", bc_op_name(inst->op));
}

static uint64_t load(const vm_op *op, const vm_array *array, uint64_t element) {
    uint64_t index = element * array->type.components + op->aux;
    if (op->size != sizeof(uint32_t)) return bc_load_scalar(op->type, vm_array_memory(array), index);
    uint32_t word;
    memcpy(&word, vm_array_memory(array) + index * sizeof word, sizeof word);
    return word;
}

static void store(const vm_op *op, const vm_array *array, uint64_t element, uint64_t bits) {
    uint64_t index = element * array->type.components + op->aux;
    uint32_t word = (uint32_t)bits;
    if (op->size == sizeof word)
        memcpy(vm_array_memory(array) + index * sizeof word, &word, sizeof word);
    else
        bc_store_scalar(op->type, vm_array_memory(array), index, bits);
}

/* Runs the common operations, and returns the first that needs more: one that is rare, a check that fails,
 * an access that has to wait, or a jump once the call is to stop. */
static const vm_op *run_quickly(const vm_task *task, const vm_op *ops, const vm_op *op, vm_slot *slots) {
    for (;;) {
        vm_slot a = slots[op->a];
        switch ((vm_action)op->action) {
        case VM_DO_EVAL:
            slots[op->dst].bits =
                bc_eval(op->op, op->type, op->result, a.bits, slots[op->b].bits, slots[op->c].bits);
            break;
        case VM_DO_COPY: slots[op->dst] = a; break;
        case VM_DO_CONVERT: slots[op->dst].bits = ((a.bits ^ op->sign) - op->sign) & op->mask; break;
        case VM_DO_ADD: slots[op->dst].bits = (a.bits + slots[op->b].bits) & op->mask; break;
        case VM_DO_MUL: slots[op->dst].bits = (a.bits * slots[op->b].bits) & op->mask; break;
        case VM_DO_LESS: slots[op->dst].bits = (a.bits ^ op->sign) < (slots[op->b].bits ^ op->sign); break;
        case VM_DO_AT_MOST:
            slots[op->dst].bits = (a.bits ^ op->sign) <= (slots[op->b].bits ^ op->sign);
            break;
        case VM_DO_JUMP_UNLESS:
            if (a.bits) break;
            op = ops + op->aux;
            continue;
        case VM_DO_JUMP_IF:
            if (!a.bits) break;
            /* fall through */
        case VM_DO_JUMP:
            if (vm_task_is_stopped(task)) return op;
            op = ops + op->aux;
            continue;
        case VM_DO_CHECK_INDEX:
            if (a.bits >= slots[op->b].bits) return op;
            break;
        case VM_DO_LEN: slots[op->dst].bits = a.array->shape[op->aux]; break;
        case VM_DO_LOAD:
            if (!a.array->storage->can_load) return op;
            slots[op->dst].bits = load(op, a.array, slots[op->b].bits);
            break;
        case VM_DO_STORE:
            if (!a.array->storage->can_store) return op;
            store(op, a.array, slots[op->b].bits, slots[op->c].bits);
            break;
        case VM_DO_OTHER: return op;
        }
        op++;
    }
}

/* Either makes the access, or waits so that run_quickly can. */
static kvm_status access_slowly(vm_machine *m, const vm_op *op, vm_slot *slots) {
    vm_array *array = slots[op->a].array;
    bool stores = op->action == VM_DO_STORE;
    if (!vm_array_stays_remote(m, array)) return vm_array_await(m, array, stores, op->inst->loc);
    uint64_t scalar = slots[op->b].bits * array->type.components + op->aux;
    kvm_status status = stores ? vm_remote_store(m, array, scalar, slots[op->c].bits, op->inst->loc)
                               : vm_remote_load(m, array, scalar, &slots[op->dst].bits, op->inst->loc);
    if (!status) top(m)->at++;
    return status;
}

static kvm_status advance(vm_machine *m) {
    vm_frame *frame = top(m);
    const bc_code *code = frame->program->code;
    vm_slot *slots = m->slots + frame->base;
    const vm_op *op = frame->at = run_quickly(m->call->task, frame->program->ops, frame->at, slots);
    const bc_inst *inst = op->inst;
    if (op->action == VM_DO_LOAD || op->action == VM_DO_STORE) return access_slowly(m, op, slots);
    if (op->action == VM_DO_JUMP || op->action == VM_DO_JUMP_IF) return vm_host_check_stop(m);
    if (inst->op == BC_CALL && bc_is_hook(inst)) {
        vm_trace_hook(m, code, inst, slots);
        frame->at++;
        return KVM_OK;
    }
    if (inst->op == BC_CALL) return call(m, code, inst, slots);
    if (inst->op == BC_RETURN) {
        leave(m, inst);
        return KVM_OK;
    }
    kvm_status status = inst->op == BC_NOP ? vm_run_probe(m, inst) : run_other(m, code, inst, slots);
    if (!status) frame->at++;
    return status;
}

static void locate_error(vm_machine *m) {
    const vm_frame *frame = top(m);
    kvm_error *error = &m->error;
    if (!error->at.line) bc_set_place(m->module->code, frame->at->inst->loc, &error->at);
    while (frame->program->function->kind != KVM_HOST) frame--;
    if (!error->function[0])
        bc_copy_text(error->function, sizeof error->function, frame->program->function->name);
}

kvm_status vm_interpret(vm_machine *m, kvm_function *function) {
    kvm_status status = push_frame(m, function);
    while (!status && m->depth) status = advance(m);
    if (m->depth) locate_error(m);
    while (m->depth) pop_frame(m);
    vm_free(&m->vm->options.allocator, m->frames);
    vm_free(&m->vm->options.allocator, m->slots);
    vm_free(&m->vm->options.allocator, m->nans);
    return status;
}
