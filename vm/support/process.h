/* Telling a forked child from the process that made the VM, and reading the environment with care. */
#ifndef VM_SUPPORT_PROCESS_H
#define VM_SUPPORT_PROCESS_H

#include <kvmrt/executor.h>
#include <stdbool.h>
#include <unistd.h>

typedef struct vm_process {
    pid_t id;
    char *page; /* reads as zeros in a child, which spares a system call; NULL where there is no such page */
} vm_process;

void vm_process_note(vm_process *process);
void vm_process_forget(vm_process *process);

/* getenv, but NULL in a program with raised rights, which must not load code that its caller chooses. */
const char *vm_trusted_variable(const char *name);

/* These bracket a call that may hold a lock of a GPU's driver. The first gives false, with nothing to leave,
 * in a process that was forked during another such call. There no driver opens, so only `open` need look. */
bool vm_driver_enter(const kvm_executor *executor);
void vm_driver_leave(const kvm_executor *executor);

static inline bool vm_process_is_child(const vm_process *process) {
    return process->page ? !*process->page : getpid() != process->id;
}

#endif
