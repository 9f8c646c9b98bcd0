/* What the VM needs to know of its process. */
#include "vm/support/process.h"

#include "bytecode/support/fork_guard.h"

#include <stdlib.h>
#include <sys/mman.h>

const char *vm_trusted_variable(const char *name) {
#ifdef __linux__
    return secure_getenv(name);
#else
    return issetugid() ? NULL : getenv(name);
#endif
}

void vm_process_note(vm_process *process) {
    *process = (vm_process){.id = getpid()};
#ifdef MADV_WIPEONFORK
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return;
    if (madvise(page, 1, MADV_WIPEONFORK)) {
        (void)munmap(page, 1);
        return;
    }
    *page = 1;
    process->page = page;
#endif
}

void vm_process_forget(vm_process *process) {
    if (process->page) (void)munmap(process->page, 1);
}

static bc_fork_guard drivers;

bool vm_driver_enter(const kvm_executor *executor) {
    return !executor->finds_gpus || bc_fork_guard_enter(&drivers);
}

void vm_driver_leave(const kvm_executor *executor) {
    if (executor->finds_gpus) bc_fork_guard_leave(&drivers);
}
