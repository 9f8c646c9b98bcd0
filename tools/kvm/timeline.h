/* The two uses of the VM's spans: the totals of --time, and the file of --trace. Start each from zeros. */
#ifndef TOOLS_KVM_TIMELINE_H
#define TOOLS_KVM_TIMELINE_H

#include "tools/common/files.h"

typedef struct kernel_total kernel_total;

typedef struct totals {
    void *by_name;              /* a tsearch tree */
    kernel_total *first, *last; /* in order of appearance */
    bool incomplete;            /* memory ran out */
} totals;

void totals_add(totals *sums, const kvm_span *span);
/* To standard error. */
exit_status totals_print(const totals *sums, uint64_t elapsed_ns, bool json);
void totals_release(totals *sums);

/* Chrome's trace event format, written as the spans come. */
typedef struct trace {
    output file;
    uint32_t *named_tracks;
    size_t named_count;
} trace;

/* `file` has been planned. */
exit_status trace_begin(trace *log);
/* False once a write has failed. */
bool trace_add(trace *log, const kvm_span *span);
exit_status trace_end(trace *log);
void trace_release(trace *log);

#endif
