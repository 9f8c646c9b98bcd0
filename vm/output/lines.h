/* The lines that one launch prints, which arrive in any order and leave sorted. */
#ifndef VM_OUTPUT_LINES_H
#define VM_OUTPUT_LINES_H

#include "vm/sched/task.h"

/* NULL if there is no memory. */
vm_lines *vm_lines_new(const kvm_allocator *allocator, const uint32_t block[3]);
/* Accepts NULL. */
void vm_lines_free(vm_lines *lines);

/* The executors' services. */
void vm_lines_add(kvm_job *job, const uint32_t gid[3], const char *line, size_t length);
void vm_lines_drop(kvm_job *job, uint64_t count);

/* Turns the lines of a launch that has run into its output. Locked, and lets go of the lock. */
void vm_lines_collate(vm_task *launch);

#endif
