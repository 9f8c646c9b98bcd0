/* What the host program tells the tapes of the floats in its own code. Each of its **numbers** is a node. */
#include "vm/buffer/buffer.h"
#include "vm/host/machine.h"
#include "vm/tape/hooks.h"
#include "vm/tape/tape.h"
#include "vm/values.h"

#include <string.h>

/* ---- Detours ---- */

kvm_status vm_check_array(const kvm_vm *vm, const kvm_value *array, const char *what, kvm_error *error) {
    kvm_type type = array->type;
    if (type.scalar <= KVM_BOOL || type.scalar >= BC_SCALAR_LIMIT || type.rank > KVM_MAX_RANK ||
        !type.components || type.components > BC_MAX_ELEMENT_SCALARS)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "%s has no valid type", what);
    return vm_check_view(vm, &(bc_param){.name = what, .type = type}, &array->as.array, error);
}

typedef struct detour {
    const kvm_value *to, *from;
    kvm_run_options options;
} detour;

static void record_detour(vm_recorder *r, const void *what) {
    const detour *d = what;
    vm_record_detour(r, d->to, d->from, (vm_tape_place){d->options.file, (uint32_t)d->options.line});
}

kvm_status kvm_tape_note_detour(const kvm_value *to, const kvm_value *from, const kvm_run_options *options,
                                kvm_error *error) {
    if (!to || !from || !to->type.rank || !from->type.rank)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "a detour leads from an array to an array");
    kvm_vm *vm = VM_OF(to->as.array.buffer);
    detour d = {.to = to, .from = from};
    kvm_status status = vm_check_handle(vm, "buffer", error);
    if (!status) status = vm_check_array(vm, to, "to", error);
    if (!status) status = vm_check_array(vm, from, "from", error);
    if (!status) status = vm_read_sized(&d.options, sizeof d.options, options, "kvm_run_options", error);
    return status || !vm_is_recording(vm) ? status
                                          : vm_tapes_record_in_turn(vm, record_detour, &d, NULL, error);
}

/* ---- Nodes ---- */

uint32_t vm_node_of_number(const kvm_tape *tape, uint64_t number) {
    uint64_t place = number - tape->first_number;
    return place < tape->numbers.count ? tape->numbers.at[place] : 0;
}

const vm_tape_call *vm_find_call(const kvm_tape *tape, uint64_t id) {
    for (uint32_t i = tape->calls.count; i--;)
        if (!id || tape->calls.at[i].id == id) return &tape->calls.at[i];
    return NULL;
}

const uint32_t *vm_nodes_of_call(const vm_tape_call *call, bool is_argument, uint32_t index) {
    const bc_function *host = call->function->code;
    const bc_param *params = is_argument ? host->params.at : host->results.at;
    uint32_t count = is_argument ? host->params.count : host->results.count;
    if (index >= count || params[index].type.rank || !bc_is_float(params[index].type.scalar)) return NULL;
    return (is_argument ? call->args : call->results) + vm_count_slots(params, index);
}

static uint32_t add_nodes(kvm_tape *tape, uint32_t count) {
    if (count > INT32_MAX - tape->node_count) bc_throw(tape->arena, KVM_ERROR_MEMORY);
    return (tape->node_count += count) - count;
}

static void add_link(kvm_tape *tape, uint32_t to, uint32_t from, double weight) {
    if (from && weight != 0) BC_PUSH(tape->arena, tape->links, (vm_tape_link){to, from, weight});
}

/* ---- Arguments ---- */

static uint32_t node_of_slot(const kvm_tape *tape, const vm_task *task, uint32_t slot) {
    return slot < task->number_count ? vm_node_of_number(tape, task->numbers[slot]) : 0;
}

void vm_number_launch(const kvm_tape *tape, const vm_task *task, vm_tape_launch *launch) {
    const bc_function *kernel = launch->kernel->code;
    for (uint32_t p = 0, slot = 0; task->number_count && p < kernel->params.count; p++) {
        kvm_type type = kernel->params.at[p].type;
        for (unsigned k = 0; !type.rank && k < type.components; k++)
            launch->args[p].nodes[k] = node_of_slot(tape, task, slot + k);
        slot += vm_slots_of(type);
    }
}

void vm_number_call(kvm_tape *tape, const vm_task *task) {
    const bc_function *host = task->function->code;
    vm_keep_module(tape, task->function->module);
    uint32_t count = vm_count_slots(host->params.at, host->params.count), first = add_nodes(tape, count);
    tape->node_base = first - 1;
    for (uint32_t slot = 0; slot < count; slot++)
        add_link(tape, first + slot, node_of_slot(tape, task, slot), 1);
}

/* ---- Numbers ---- */

typedef struct sum {
    const kvm_term *terms;
    size_t count;
} sum;

static uint32_t node_of_term(vm_recorder *r, const kvm_term *term) {
    const kvm_variable *from = &term->from;
    if (from->array.type.rank) {
        const kvm_view *view = &from->array.as.array;
        uint32_t node = add_nodes(r->tape, 1);
        return vm_add_access(r, VM_ENTRY_LOAD, view->buffer, view->offset, from->array.type.scalar)->node =
                   node;
    }
    if (from->number) return vm_node_of_number(r->tape, from->number);
    const vm_tape_call *call = vm_find_call(r->tape, from->call);
    const uint32_t *nodes = call ? vm_nodes_of_call(call, false, from->index) : NULL;
    bool exists = nodes && term->component < call->function->code->results.at[from->index].type.components;
    return exists ? nodes[term->component] : 0;
}

static void record_number(vm_recorder *r, const void *what) {
    const sum *s = what;
    uint32_t node = add_nodes(r->tape, 1);
    for (size_t i = 0; i < s->count; i++)
        add_link(r->tape, node, node_of_term(r, &s->terms[i]), s->terms[i].slope);
    BC_PUSH(r->tape->arena, r->tape->numbers, node);
}

static kvm_status check_one_float(const kvm_vm *vm, const kvm_value *array, kvm_error *error) {
    kvm_status status = vm_check_array(vm, array, "the array", error);
    if (status) return status;
    bool is_one = vm_array_bytes(array->type, array->as.array.shape) == bc_scalar_size(array->type.scalar);
    return is_one && vm_holds_floats(array->type.scalar)
               ? KVM_OK
               : bc_fail(error, KVM_ERROR_ARGUMENT, "the array must hold one float");
}

kvm_status kvm_tape_note_number(kvm_vm *vm, const kvm_term *terms, size_t count, uint64_t *number,
                                kvm_error *error) {
    if (number) *number = 0;
    if (!number || (count && !terms))
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the terms or the place for the number are NULL");
    kvm_status status = vm_check_handle(vm, "VM", error);
    for (size_t i = 0; !status && i < count; i++)
        if (terms[i].from.array.type.rank) status = check_one_float(vm, &terms[i].from.array, error);
    if (status || !vm_is_recording(vm)) return status;
    return vm_tapes_record_in_turn(vm, record_number, &(sum){terms, count}, number, error);
}

typedef struct store {
    const kvm_value *array;
    const void *value;
    uint64_t number;
} store;

static void record_store(vm_recorder *r, const void *what) {
    const store *s = what;
    const kvm_view *view = &s->array->as.array;
    vm_tape_entry *entry =
        vm_add_access(r, VM_ENTRY_STORE, view->buffer, view->offset, s->array->type.scalar);
    entry->node = vm_node_of_number(r->tape, s->number);
    memcpy(&entry->bits, s->value, bc_scalar_size(entry->scalar));
}

kvm_status kvm_tape_note_store(const kvm_value *array, const void *value, uint64_t number, kvm_error *error) {
    if (!array || !array->type.rank || !value)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "a store needs an array and a value");
    kvm_vm *vm = VM_OF(array->as.array.buffer);
    kvm_status status = vm_check_handle(vm, "buffer", error);
    if (!status) status = check_one_float(vm, array, error);
    if (status || !vm_is_recording(vm)) return status;
    return vm_tapes_record_in_turn(vm, record_store, &(store){array, value, number}, NULL, error);
}
