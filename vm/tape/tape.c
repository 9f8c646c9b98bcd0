/* Beginning, ending and releasing tapes, and the turns in which work is recorded. */
#include "vm/tape/tape.h"

#include "vm/buffer/buffer.h"
#include "vm/sched/wait.h"
#include "vm/tape/hooks.h"
#include "vm/values.h"

enum { AMPLE_BYTES = 96 << 20, AMPLE_SHARE = 4, FIRST_SEGMENTS = 6 };

static bool is_turn_free(const kvm_vm *vm, const void *unused) {
    (void)unused;
    return !vm->tapes.is_turn_taken;
}

/* Stays inside the VM until the turn is given back. */
static kvm_status take_turn(kvm_vm *vm, kvm_error *error) {
    vm_enter(vm);
    if (vm_in_callback(vm)) {
        vm_leave(vm);
        bc_fail(error, KVM_ERROR_STATE, "a callback cannot use a tape, nor submit work while one records");
        bc_hint(error, "have another thread do it");
        return KVM_ERROR_STATE;
    }
    vm_await(vm, &(vm_wait){.is_over = is_turn_free, .deadline_ns = KVM_FOREVER});
    vm->tapes.is_turn_taken = true;
    vm_task *call = vm->tapes.call;
    if (call) {
        vm_await_task(call, VM_ENDED, KVM_FOREVER);
        vm->tapes.call = NULL;
        vm_task_release(call);
    }
    vm_unlock(vm);
    return KVM_OK;
}

static void give_turn(kvm_vm *vm) {
    vm_lock(vm);
    vm->tapes.is_turn_taken = false;
    vm_announce(vm);
    vm_leave(vm);
}

typedef struct recording {
    vm_recorder recorder;
    void (*record)(vm_recorder *r, const void *what);
    const void *what;
} recording;

static void record_one(void *context) {
    recording *r = context;
    r->record(&r->recorder, r->what);
}

void vm_tapes_record(kvm_vm *vm, vm_call *call, bc_loc loc, void (*record)(vm_recorder *r, const void *what),
                     const void *what) {
    for (vm_link *link = vm->tapes.recording.first; link; link = link->next) {
        kvm_tape *tape = VM_ITEM(link, kvm_tape, link);
        if (tape->error.status) continue;
        kvm_status status = bc_try(tape->arena, record_one, &(recording){{tape, call, loc}, record, what});
        if (!status) continue;
        if (!tape->error.status) bc_out_of_memory(&tape->error);
        vm_drop_snapshots(tape);
    }
}

static void record_task(vm_recorder *r, const void *what) {
    const vm_task *task = what;
    if (task->kind == VM_LAUNCH) vm_number_launch(r->tape, task, vm_record_launch(r, task));
    if (task->kind == VM_CALL) vm_number_call(r->tape, task);
    if (task->kind == VM_TRANSFER) vm_record_transfer(r, &task->transfer);
}

static void spoil(vm_recorder *r, const void *what) {
    (void)what;
    bc_throw(r->tape->arena, bc_fail(&r->tape->error, KVM_ERROR_STATE,
                                     "a buffer was mapped as work on it was being recorded"));
}

static bool changes_nothing(const vm_task *task) {
    return task->kind == VM_TRANSFER ? task->transfer.kind == KVM_COMMAND_DOWNLOAD
                                     : task->kind != VM_LAUNCH && task->kind != VM_CALL;
}

/* The interpreter traces the call that the VM names here. */
static kvm_status run_call(vm_task *task, vm_runner *run, kvm_event **event, kvm_error *error) {
    kvm_vm *vm = task->vm;
    vm_tapes_record(vm, NULL, (bc_loc){0}, record_task, task);
    vm_lock(vm);
    task->references++;
    vm->tapes.call = task;
    vm_unlock(vm);
    kvm_status status = run(task, false, event, error);
    vm_lock(vm);
    if (!task->id) { /* it was never submitted, and so will never end */
        vm->tapes.call = NULL;
        vm_task_release(task);
    }
    vm_unlock(vm);
    return status;
}

kvm_status vm_record_and_run(vm_task *task, vm_runner *run, bool waits, kvm_event **event, kvm_error *error) {
    kvm_vm *vm = task->vm;
    if (changes_nothing(task)) return run(task, waits, event, error);
    kvm_status status = take_turn(vm, error);
    if (status) {
        vm_task_discard(task);
        return status;
    }
    vm_lock(vm);
    status = vm_task_admit(task, error);
    vm_unlock(vm);
    if (status) {
        vm_task_discard(task);
    } else if (task->kind == VM_CALL && vm->tapes.recording.first) {
        status = run_call(task, run, event, error);
    } else {
        vm_tapes_record(vm, NULL, (bc_loc){0}, record_task, task);
        status = run(task, waits, event, error);
        if (status == KVM_ERROR_STATE) vm_tapes_record(vm, NULL, (bc_loc){0}, spoil, NULL);
    }
    give_turn(vm);
    return status;
}

typedef struct unseen_write {
    vm_entry_kind kind;
    const kvm_buffer *buffer;
} unseen_write;

static void record_unseen(vm_recorder *r, const void *what) {
    const unseen_write *write = what;
    vm_record_unseen_write(r, write->kind, write->buffer);
}

kvm_status vm_tapes_record_in_turn(kvm_vm *vm, void (*record)(vm_recorder *r, const void *what),
                                   const void *what, uint64_t *number, kvm_error *error) {
    kvm_status status = take_turn(vm, error);
    if (status) return status;
    if (number) *number = ++vm->tapes.last_number;
    vm_tapes_record(vm, NULL, (bc_loc){0}, record, what);
    give_turn(vm);
    return KVM_OK;
}

static kvm_status note_unseen(kvm_buffer *buffer, vm_entry_kind kind, kvm_error *error) {
    return vm_tapes_record_in_turn(buffer->vm, record_unseen, &(unseen_write){kind, buffer}, NULL, error);
}

kvm_status vm_record_map(kvm_buffer *buffer, kvm_access access, kvm_error *error) {
    return note_unseen(buffer, access == KVM_OUT ? VM_ENTRY_UPLOAD : VM_ENTRY_MAP, error);
}

kvm_status vm_tapes_note_gradient(kvm_buffer *buffer, kvm_error *error) {
    return vm_is_recording(buffer->vm) ? note_unseen(buffer, VM_ENTRY_GRADIENT, error) : KVM_OK;
}

static kvm_tape *new_tape(kvm_vm *vm, uint64_t ample_bytes) {
    kvm_tape *tape = vm_alloc(&vm->options.allocator, sizeof *tape);
    bc_arena *arena = tape ? bc_arena_new(&vm->options.allocator) : NULL;
    if (!arena) {
        vm_free(&vm->options.allocator, tape);
        return NULL;
    }
    uint64_t share = vm->options.max_memory / AMPLE_SHARE;
    if (!ample_bytes) ample_bytes = vm->options.max_memory && share < AMPLE_BYTES ? share : AMPLE_BYTES;
    *tape = (kvm_tape){.vm = vm,
                       .is_recording = true,
                       .arena = arena,
                       .first_number = vm->tapes.last_number + 1,
                       .node_count = 1,
                       .first_serial = atomic_load(&vm->buffer_count),
                       .ample_bytes = ample_bytes,
                       .segment_bytes = ample_bytes / FIRST_SEGMENTS + 1,
                       .keeps_all = true,
                       .spares.vm = vm};
    return tape;
}

kvm_status kvm_tape_begin(kvm_vm *vm, const kvm_tape_options *options, kvm_tape **tape, kvm_error *error) {
    if (!tape) return bc_fail(error, KVM_ERROR_ARGUMENT, "the place for the tape is NULL");
    *tape = NULL;
    kvm_tape_options chosen;
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (!status) status = vm_read_sized(&chosen, sizeof chosen, options, "kvm_tape_options", error);
    if (!status) status = take_turn(vm, error);
    if (status) return status;
    *tape = new_tape(vm, chosen.ample_bytes);
    if (*tape) {
        vm_lock(vm);
        vm->handles++;
        vm_list_append(&vm->tapes.recording, &(*tape)->link);
        atomic_store(&vm->tapes.is_recording, true);
        vm_unlock(vm);
    }
    give_turn(vm);
    return *tape ? KVM_OK : bc_out_of_memory(error);
}

kvm_status kvm_tape_end(kvm_tape *tape, kvm_error *error) {
    kvm_status status = vm_check_handle(VM_OF(tape), "tape", error);
    if (status || !tape->is_recording) return status;
    kvm_vm *vm = tape->vm;
    status = take_turn(vm, error);
    if (status) return status;
    if (tape->is_recording) vm_list_remove(&vm->tapes.recording, &tape->link);
    atomic_store(&vm->tapes.is_recording, vm->tapes.recording.first != NULL);
    vm_spares_clear(&tape->spares);
    tape->is_recording = false;
    give_turn(vm);
    return KVM_OK;
}

void kvm_tape_release(kvm_tape *tape) {
    if (kvm_tape_end(tape, NULL)) return;
    kvm_vm *vm = tape->vm;
    vm_drop_snapshots(tape);
    vm_enter(vm);
    BC_EACH (kvm_module *, module, tape->modules) vm_module_release(*module);
    bc_arena_free(tape->arena);
    vm_free(&vm->options.allocator, tape);
    vm->handles--;
    vm_leave(vm);
}
