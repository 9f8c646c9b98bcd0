/* Delivering output in the order of submission. A task that has printed ends only once that has appeared. */
#include "vm/output/text.h"

#include "vm/sched/wait.h"

char *vm_text_extend(const kvm_allocator *allocator, vm_text *text, size_t length) {
    vm_passage *passage = vm_resize(allocator, NULL, sizeof *passage + length);
    if (!passage) return NULL;
    passage->next = NULL;
    passage->length = length;
    vm_text_move(text, &(vm_text){.first = passage, .last = passage, .size = sizeof *passage + length});
    return passage->bytes;
}

void vm_text_move(vm_text *to, vm_text *from) {
    if (!from->first) return;
    *(to->last ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    to->size += from->size;
    *from = (vm_text){0};
}

void vm_text_free(const kvm_allocator *allocator, vm_text *text) {
    for (vm_passage *passage = text->first, *next; passage; passage = next) {
        next = passage->next;
        vm_free(allocator, passage);
    }
    *text = (vm_text){0};
}

static void speak(kvm_vm *vm, vm_task *task) {
    vm_text text = {0};
    vm_text_move(&text, &task->output);
    if (text.size >= BC_MAX_PRINT_BYTES) vm_announce(vm);
    bool silenced = vm->silenced;
    vm->printing = task;
    vm_callback callback;
    vm_callback_begin(vm, &callback);
    for (const vm_passage *passage = text.first; passage && !silenced; passage = passage->next)
        vm->options.on_output(vm->options.user, passage->bytes, passage->length);
    vm_text_free(&vm->options.allocator, &text);
    vm_callback_end(vm, &callback);
    vm->printing = NULL;
}

bool vm_text_deliver(kvm_vm *vm) {
    vm_task *task = VM_ITEM(vm->printers.first, vm_task, in_printers);
    if (!task || vm->printing || !task->output.first) return false;
    speak(vm, task);
    if (task->state == VM_FINISHED && !task->output.first) {
        vm_list_remove(&vm->printers, &task->in_printers);
        vm_task_publish(task);
    }
    return true;
}

void vm_notify(kvm_vm *vm, const char *text) {
    if (!vm->options.on_notice || vm->silenced) return;
    vm_callback callback;
    vm_callback_begin(vm, &callback);
    vm->options.on_notice(vm->options.user, text);
    vm_callback_end(vm, &callback);
}
