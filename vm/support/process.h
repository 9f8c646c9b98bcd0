/* Telling a forked child from the process that made the VM, and reading the environment with care. */
#ifndef VM_SUPPORT_PROCESS_H
#define VM_SUPPORT_PROCESS_H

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

static inline bool vm_process_is_child(const vm_process *process) {
    return process->page ? !*process->page : getpid() != process->id;
}

#endif
