/* The instructions of a host function that queue work or print. */
#include "bytecode/eval.h"
#include "bytecode/report.h"
#include "vm/buffer/buffer.h"
#include "vm/host/machine.h"
#include "vm/launch.h"
#include "vm/values.h"

#include <stdio.h>

kvm_status vm_host_check_stop(vm_machine *m) {
    const vm_task *task = m->call->task;
    if (!vm_task_is_stopped(task)) return KVM_OK;
    return bc_fail(&m->error, KVM_ERROR_CANCELLED, "host function '%s' was cancelled",
                   task->function->code->name);
}

kvm_status vm_host_submit(vm_machine *m, vm_task *step, bc_loc loc) {
    if (!step) return bc_out_of_memory(&m->error);
    vm_step_submit(m->call, step, loc);
    return KVM_OK;
}

static void note_queued(const vm_array *array, bool is_written) {
    array->storage->can_store = false;
    if (!is_written) return;
    array->storage->can_load = false;
    array->storage->remote_accesses = 0;
}

/* For work that is about to be queued. Returns the operand after them. */
static const bc_ref *gather_arguments(const kvm_function *kernel, const bc_inst *inst, const vm_slot *slots,
                                      kvm_value *args) {
    const bc_ref *operand = inst->src;
    for (uint32_t i = 0; i < kernel->code->params.count; i++) {
        kvm_type type = kernel->code->params.at[i].type;
        if (type.rank) {
            const vm_array *array = slots[*operand++].array;
            note_queued(array, type.access != KVM_IN);
            args[i] = vm_array_value(array);
            continue;
        }
        uint64_t bits[KVM_MAX_COMPONENTS];
        for (unsigned k = 0; k < type.components; k++) bits[k] = slots[*operand++].bits;
        args[i] = vm_value_from_bits(type, bits);
    }
    return operand;
}

kvm_status vm_host_launch(vm_machine *m, const bc_inst *inst, const vm_slot *slots) {
    const kvm_function *kernel = &m->module->functions[inst->aux];
    kvm_value args[BC_MAX_KERNEL_PARAMS];
    const bc_ref *operand = gather_arguments(kernel, inst, slots, args);
    kvm_grid grid = {.unit = inst->op == BC_LAUNCH_THREADS  ? KVM_GRID_THREADS
                             : inst->op == BC_LAUNCH_BLOCKS ? KVM_GRID_BLOCKS
                                                            : KVM_GRID_COVER,
                     .x = (uint32_t)slots[operand[0]].bits,
                     .y = (uint32_t)slots[operand[1]].bits,
                     .z = (uint32_t)slots[operand[2]].bits};
    vm_task *step;
    kvm_status status =
        vm_launch_new(kernel, m->call->device, grid, args, kernel->code->params.count, &step, &m->error);
    if (!status && m->is_traced) vm_trace_launch(m, inst, step);
    if (!status) return vm_host_submit(m, step, inst->loc);
    if (m->error.at.line) bc_set_place(m->module->code, inst->loc, &m->error.launch);
    return status;
}

kvm_status vm_host_try_routine(vm_machine *m, const bc_inst *inst, const vm_slot *slots, bool *is_queued) {
    kvm_function *func = &m->module->functions[inst->aux];
    const vm_program *program;
    kvm_status status = vm_program_of(func, VM_PLAIN, &program, &m->error);
    *is_queued = false;
    if (status || !program->has_routine) return status;
    kvm_value args[BC_MAX_KERNEL_PARAMS];
    gather_arguments(func, inst, slots, args);
    vm_task *step;
    status = vm_routine_new(func, m->call->device, args, &step, &m->error);
    *is_queued = !status && step;
    return *is_queued ? vm_host_submit(m, step, inst->loc) : status;
}

static vm_transfer transfer_to(kvm_command_kind kind, const vm_array *to) {
    note_queued(to, true);
    return (vm_transfer){.kind = kind,
                         .to = to->storage->buffer,
                         .to_offset = to->offset,
                         .size = vm_array_bytes(to->type, to->shape)};
}

/* For an element that is longer than the pattern that a device takes. */
static kvm_status fill_by_copies(vm_machine *m, vm_array *array, const void *element, bc_loc loc) {
    vm_transfer whole = transfer_to(KVM_COMMAND_FILL, array), part;
    kvm_status status = KVM_OK;
    for (uint64_t filled = 0; !status && filled < whole.size; filled += part.size) {
        part = vm_part_of_fill(&whole, element, bc_element_size(array->type), filled);
        status = vm_host_submit(m, vm_transfer_new(m->vm, &part), loc);
    }
    return status;
}

kvm_status vm_host_fill(vm_machine *m, const bc_inst *inst, const vm_slot *slots) {
    vm_array *array = slots[inst->src[0]].array;
    uint64_t element[BC_MAX_ELEMENT_SCALARS];
    bool is_one_scalar = array->type.components > KVM_MAX_COMPONENTS;
    for (unsigned k = 0; k < array->type.components; k++) {
        bc_store_scalar(array->type.scalar, element, k, slots[inst->src[1 + k]].bits);
        is_one_scalar &= slots[inst->src[1 + k]].bits == slots[inst->src[1]].bits;
    }
    if (array->type.components > KVM_MAX_COMPONENTS && !is_one_scalar)
        return fill_by_copies(m, array, element, inst->loc);
    vm_transfer fill = transfer_to(KVM_COMMAND_FILL, array);
    fill.pattern_size = is_one_scalar ? bc_scalar_size(array->type.scalar) : bc_element_size(array->type);
    memcpy(fill.pattern, element, fill.pattern_size);
    return vm_host_submit(m, vm_transfer_new(m->vm, &fill), inst->loc);
}

typedef struct shape_text {
    char text[KVM_MAX_RANK * sizeof ", 4294967295"];
} shape_text;

static shape_text shape_of(const vm_array *array) {
    shape_text shape = {""};
    for (unsigned d = 0; d < array->type.rank; d++) {
        size_t length = strlen(shape.text);
        (void)snprintf(shape.text + length, sizeof shape.text - length, "%s%u", d ? ", " : "",
                       array->shape[d]);
    }
    return shape;
}

kvm_status vm_host_copy(vm_machine *m, const bc_inst *inst, const vm_slot *slots) {
    const vm_array *to = slots[inst->src[0]].array, *from = slots[inst->src[1]].array;
    if (memcmp(to->shape, from->shape, sizeof to->shape) != 0) {
        bc_fail(&m->error, KVM_ERROR_REFUSED,
                "copy needs equal shapes, and the destination is [%s] while the source is [%s]",
                shape_of(to).text, shape_of(from).text);
        bc_hint(&m->error, "allocate the destination with the source's lengths");
        return KVM_ERROR_REFUSED;
    }
    if (to->storage == from->storage && to->offset == from->offset) return KVM_OK;
    vm_transfer copy = transfer_to(KVM_COMMAND_COPY, to);
    if (to->storage == from->storage && vm_ranges_overlap(to->offset, copy.size, from->offset, copy.size)) {
        bc_fail(&m->error, KVM_ERROR_REFUSED, "the destination of a copy overlaps its source");
        bc_hint(&m->error, "copy by way of a third array");
        return KVM_ERROR_REFUSED;
    }
    note_queued(from, false);
    copy.from = from->storage->buffer;
    copy.from_offset = from->offset;
    return vm_host_submit(m, vm_transfer_new(m->vm, &copy), inst->loc);
}

kvm_status vm_host_print(vm_machine *m, const bc_code *code, const bc_inst *inst, const vm_slot *slots) {
    if (!m->call->task->may_print) return KVM_OK;
    uint64_t values[VM_MAX_PASSED];
    for (unsigned i = 0; i < inst->src_count; i++) values[i] = slots[inst->src[i]].bits;
    char start[256];
    size_t length = bc_format_line(start, sizeof start, code, inst, values);
    vm_text line = {0};
    char *bytes = vm_text_extend(&m->vm->options.allocator, &line, length);
    if (!bytes) return bc_out_of_memory(&m->error);
    if (length <= sizeof start)
        memcpy(bytes, start, length);
    else
        bc_format_line(bytes, length, code, inst, values);

    vm_lock(m->vm);
    vm_call_await_room(m->call);
    vm_call_print(m->call, &line);
    vm_run_scheduler(m->vm);
    vm_unlock(m->vm);
    vm_text_free(&m->vm->options.allocator, &line);
    return KVM_OK;
}

kvm_status vm_host_sync(vm_machine *m) {
    vm_lock(m->vm);
    vm_call_await_steps(m->call);
    vm_unlock(m->vm);
    return vm_host_check_stop(m);
}
