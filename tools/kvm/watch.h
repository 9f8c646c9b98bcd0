/* Cancels a run on a signal, at its time-out, or when its output is lost, and shows its progress. This takes
 * a thread, because a signal handler may not call the library, and the main thread is busy helping with the
 * work. */
#ifndef TOOLS_KVM_WATCH_H
#define TOOLS_KVM_WATCH_H

#include "tools/common/program.h"
#include "tools/common/progress.h"

typedef struct watch {
    kvm_vm *vm;
    double timeout_seconds; /* 0: none */
    pthread_t thread;
    int pipe[2];
    progress_line line;
    /* Why it cancelled; to be read after watch_end. */
    int signal;
    bool timed_out;
} watch;

uint64_t monotonic_ns(void);

exit_status watch_begin(watch *guard, kvm_vm *vm, double timeout_seconds);

/* From any thread. */
void watch_cancel(watch *guard);

void watch_end(watch *guard);

/* For a run that a signal or the time-out stopped. `cancelled` is its error, which names what was running; or
 * NULL if it ended otherwise. */
exit_status watch_explain(const watch *guard, const program *code, const kvm_error *cancelled);

#endif
