/* Output on its way to `on_output`. */
#ifndef VM_OUTPUT_TEXT_H
#define VM_OUTPUT_TEXT_H

#include "vm/vm.h"

/* Whole lines. */
typedef struct vm_passage {
    struct vm_passage *next;
    size_t length;
    char bytes[];
} vm_passage;

/* All zeros is empty. */
typedef struct vm_text {
    vm_passage *first, *last;
    size_t size; /* the memory that it holds */
} vm_text;

/* Appends `length` bytes for the caller to fill in, or returns NULL. */
char *vm_text_extend(const kvm_allocator *allocator, vm_text *text, size_t length);

/* Appends `from`, and leaves it empty. */
void vm_text_move(vm_text *to, vm_text *from);
void vm_text_free(const kvm_allocator *allocator, vm_text *text);

/* Delivers the output whose turn it is, if there is any. Locked, and lets go of the lock. */
bool vm_text_deliver(kvm_vm *vm);

/* Locked, and lets go of the lock. Gives a line to `on_notice`. */
void vm_notify(kvm_vm *vm, const char *text);

#endif
