/* Calling a host function: its arguments, its thread, and its results. */
#include "vm/host/call.h"

#include "vm/buffer/buffer.h"
#include "vm/device/device.h"
#include "vm/host/machine.h"
#include "vm/output/timeline.h"
#include "vm/sched/wait.h"
#include "vm/sched/workers.h"
#include "vm/support/floats.h"
#include "vm/tape/hooks.h"
#include "vm/values.h"

#include <string.h>

static const vm_array *find_sibling(const kvm_value *args, uint32_t index, const vm_slot *slot) {
    for (uint32_t i = 0; i < index; slot += vm_slots_of(args[i++].type))
        if (args[i].type.rank && args[i].as.array.buffer == args[index].as.array.buffer) return slot->array;
    return NULL;
}

static kvm_status pass_arguments(vm_machine *m, const bc_function *function) {
    const kvm_value *args = m->call->args;
    vm_slot *slot = m->passed;
    for (uint32_t i = 0; i < function->params.count; slot += vm_slots_of(args[i++].type)) {
        if (!args[i].type.rank) {
            uint64_t bits[KVM_MAX_COMPONENTS];
            vm_value_to_bits(&args[i], bits);
            memcpy(slot, bits, args[i].type.components * sizeof *bits);
            continue;
        }
        kvm_status status = vm_array_view(m, &args[i], find_sibling(args, i, m->passed), &slot->array);
        if (status) {
            vm_drop_passed(m, function->params.at, i);
            return status;
        }
    }
    return KVM_OK;
}

/* A table lies in the module, which the caller may release and must not write. */
static kvm_status copy_out_tables(vm_machine *m, const bc_function *function) {
    vm_slot *slot = m->passed;
    BC_EACH (const bc_param, result, function->results) {
        if (result->type.rank && slot->array->storage->is_table) {
            vm_array *table = slot->array, *copy;
            kvm_status status = vm_array_alloc(m, table->type, table->shape, &copy);
            if (status) return status;
            status = vm_array_await(m, copy, true, function->loc);
            if (!status)
                memcpy(vm_array_memory(copy), table->storage->buffer->bytes + table->offset,
                       vm_array_bytes(table->type, table->shape));
            vm_array_release(m, table);
            slot->array = copy;
            if (status) return status;
        }
        slot += vm_slots_of(result->type);
    }
    return KVM_OK;
}

/* Locked. */
static void deliver_results(vm_call *call, const bc_function *function, const vm_slot *slot) {
    for (uint32_t i = 0; i < function->results.count; i++) {
        kvm_type type = function->results.at[i].type;
        if (type.rank) {
            call->results[i] = vm_array_value(slot->array);
            call->results[i].type = type;
            slot->array->storage->buffer->references++;
            call->task->vm->handles++;
        } else {
            uint64_t bits[KVM_MAX_COMPONENTS];
            memcpy(bits, slot, type.components * sizeof *bits);
            call->results[i] = vm_value_from_bits(type, bits);
        }
        slot += vm_slots_of(type);
    }
}

/* The host's own error comes after all that it has queued, so it counts only if none of that fails. */
static void conclude(vm_machine *m, kvm_status status) {
    vm_call *call = m->call;
    vm_task *task = call->task;
    vm_lock(m->vm);
    vm_call_await_steps(call);
    if (status && !task->failure) task->failure = vm_failure_new(task, status, &m->error);
    if (!task->failure) deliver_results(call, task->function->code, m->passed);
    call->succeeded = !task->failure;
    VM_EACH_USE (use, task) vm_failure_release(m->vm, call->orders[use - task->uses].mark);
    vm_unlock(m->vm);
}

static void run_unlocked(vm_task *task, bool is_traced) {
    kvm_module *module = task->function->module;
    kvm_function *function = &module->functions[task->function->number];
    const bc_function *code = function->code;
    vm_machine m = {.vm = task->vm, .module = module, .call = task->call, .tables = task->call->tables};
    m.is_traced = is_traced;
    if (is_traced) vm_trace_start(&m);
    kvm_status status = pass_arguments(&m, code);
    if (!status) status = vm_interpret(&m, function);
    bool has_results = !status;
    if (!status) status = copy_out_tables(&m, code);
    conclude(&m, status);
    if (is_traced && m.call->succeeded) vm_trace_end(&m);
    if (has_results) vm_drop_passed(&m, code->results.at, code->results.count);
    for (uint32_t i = 0; i < module->code->tables.count; i++) vm_array_release(&m, m.tables[i]);
}

/* Locked, and lets go of the lock. */
static void run(vm_task *task) {
    kvm_vm *vm = task->vm;
    task->state = VM_RUNNING;
    if (!task->cancelled) {
        task->start_ns = vm_timeline_now(vm);
        bool is_traced = vm->tapes.call == task;
        vm_unlock(vm);
        vm_floats floats;
        vm_floats_enter(&floats);
        run_unlocked(task, is_traced);
        vm_floats_leave(&floats);
        vm_lock(vm);
        vm_timeline_add_task(task, vm_timeline_now(vm));
    }
    if (task->call->succeeded) task->cancelled = false;
    vm_task_finish(task);
    vm_run_scheduler(vm);
}

static void serve(kvm_vm *vm, void *context, uint32_t number) {
    (void)context;
    (void)number;
    vm->callers.coming--;
    for (vm_task *task; (task = VM_ITEM(vm->callers.ready.first, vm_task, in_stage));) {
        vm_call_withdraw(task);
        run(task);
    }
}

bool vm_call_offer(vm_task *task) {
    kvm_vm *vm = task->vm;
    if (task->call->on_caller) {
        vm_announce(vm);
        return true;
    }
    /* A host function may run for ever, so none waits for another's thread if it can have its own. */
    vm_callers *callers = &vm->callers;
    if (callers->coming <= callers->ready_count)
        callers->coming += vm_wake_worker(vm, &callers->workers, vm->options.queue_length, serve, NULL);
    if (!callers->workers.size) return false;
    vm_list_append(&callers->ready, &task->in_stage);
    callers->ready_count++;
    return true;
}

void vm_call_withdraw(vm_task *task) {
    vm_list_remove(&task->vm->callers.ready, &task->in_stage);
    task->vm->callers.ready_count--;
}

static vm_task *new_call(const kvm_function *host, const kvm_value *args, size_t arg_count) {
    const kvm_module *module = host->module;
    uint32_t count = host->code->params.count;
    size_t size = sizeof(vm_call) + count * (sizeof(kvm_value) + sizeof(vm_order)) +
                  module->code->tables.count * sizeof(void *);
    void *extra;
    vm_task *task = vm_task_new(module->vm, VM_CALL, count, size, &extra);
    if (!task) return NULL;
    vm_call *call = task->call = extra;
    call->task = task;
    call->args = (kvm_value *)(call + 1);
    call->orders = (vm_order *)(call->args + count);
    call->tables = (vm_array **)(call->orders + count);
    task->function = host;
    task->may_print = module->prints && module->vm->options.on_output;
    for (uint32_t i = 0; i < count; i++) {
        kvm_type type = host->code->params.at[i].type;
        call->args[i] = *vm_argument(host, args, arg_count, i);
        if (type.rank) vm_task_use(task, call->args[i].as.array.buffer, type.access != KVM_IN, false);
    }
    return task;
}

/* A vm_runner that always waits. */
static kvm_status run_on_caller(vm_task *task, bool waits, kvm_event **event, kvm_error *error) {
    (void)waits, (void)event;
    kvm_vm *vm = task->vm;
    task->call->on_caller = true;
    vm_enter(vm);
    kvm_status status = vm_check_may_wait(vm, error);
    if (!status) status = vm_task_admit(task, error);
    if (!status) {
        task->references++;
        vm_task_submit(task);
        vm_await_task(task, VM_READY, KVM_FOREVER);
        if (task->state == VM_READY) run(task);
        status = vm_task_wait(task, KVM_FOREVER, error);
    }
    vm_task_release(task);
    vm_leave(vm);
    return status;
}

kvm_status kvm_call(const kvm_function *host, const kvm_value *args, size_t arg_count, kvm_value *results,
                    size_t result_count, const kvm_run_options *options, kvm_event **event,
                    kvm_error *error) {
    if (event) *event = NULL;
    kvm_status status = vm_check_arguments(host, KVM_HOST, args, arg_count, error);
    if (status) return status;
    uint32_t expected = host->code->results.count;
    if (result_count != expected || (expected && !results))
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' has %u result%s, and there is room for %zu",
                       host->code->name, expected, expected == 1 ? "" : "s", results ? result_count : 0);
    kvm_device *device;
    status = vm_device_choose(host->module, options, &device, error);
    if (status) return status;
    vm_task *task = new_call(host, args, arg_count);
    if (!task) return bc_out_of_memory(error);
    task->call->device = device;
    task->call->results = results;
    vm_borrow_numbers(task, options);
    if (event) return vm_task_run(task, false, event, error);
    return vm_is_recording(task->vm) ? vm_record_and_run(task, run_on_caller, true, NULL, error)
                                     : run_on_caller(task, true, NULL, error);
}
