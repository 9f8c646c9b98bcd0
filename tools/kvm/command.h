/* What kvm's command line asks for, and the commands that carry it out. */
#ifndef TOOLS_KVM_COMMAND_H
#define TOOLS_KVM_COMMAND_H

#include "tools/common/program.h"

typedef struct request {
    program code;
    word_list arguments, outputs; /* each "name=..." */
    word_list gradients;          /* each "name,name..." */
    const char *entry, *device, *trace_path, *target, *after;
    const char *action; /* the word after `cache` */
    bool has_grid, time, json, compare;
    kvm_grid grid;
    double timeout_seconds; /* 0: none */
    uint32_t cpu_threads;
    uint32_t checks; /* kvm_check bits */
    uint64_t max_memory;
} request;

exit_status command_run(request *asked);
exit_status command_info(request *asked);
exit_status command_devices(request *asked);
exit_status command_emit(request *asked);
exit_status command_cache(request *asked);
exit_status command_selftest(request *asked);

#endif
