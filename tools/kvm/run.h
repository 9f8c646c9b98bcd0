/* One `kvm PROG`, as run.c and compare.c share it. */
#ifndef TOOLS_KVM_RUN_H
#define TOOLS_KVM_RUN_H

#include "tools/kvm/command.h"
#include "tools/kvm/results.h"
#include "tools/kvm/timeline.h"
#include "tools/kvm/trial.h"
#include "tools/kvm/watch.h"

typedef struct run {
    request *asked;
    kvm_vm *vm;
    entry callee;
    arguments args;
    results products;
    trial shown;    /* the one whose output and results the user gets; it borrows from the two above */
    trial *current; /* the one that is running */
    watch guard;
    uint64_t elapsed_ns;

    FILE *text;       /* standard output, unless a file goes there */
    int text_failure; /* an errno value */

    /* A span may end on any thread until the VM is released. */
    pthread_mutex_t timeline_lock;
    bool recording;
    totals sums;
    trace log;
} run;

/* Fails, having said why, unless the trial ends with a verdict; or, if `may_decline`, with its device
 * refusing the program. */
exit_status run_trial(run *job, trial *next, bool may_decline);

/* Runs the shown trial, then one on each other device. Fails with the first difference. */
exit_status run_everywhere(run *job);

#endif
