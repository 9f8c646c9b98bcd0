/* How far running work has come. */
#ifndef VM_SCHED_PROGRESS_H
#define VM_SCHED_PROGRESS_H

#include "vm/vm.h"

/* The executors' service. Needs no lock. */
void vm_progress_report(kvm_job *job, double share);

#endif
