/* Telling a forked child from the process that made the VM. */
#include "vm/support/process.h"

#include <sys/mman.h>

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
