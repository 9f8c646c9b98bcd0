/* --time: sums each kernel's spans. */
#include "tools/kvm/show.h"
#include "tools/kvm/timeline.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

struct kernel_total {
    const char *name, *device;
    uint64_t launches, translations, cache_hits, translate_ns, run_ns;
    kernel_total *next;
    char names[];
};

static int compare(const void *left, const void *right) {
    const kernel_total *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->device, b->device);
}

static kernel_total *total_for(totals *sums, const kvm_span *span) {
    kernel_total key = {.name = span->name, .device = span->device};
    kernel_total **found = tfind(&key, &sums->by_name, compare);
    if (found) return *found;

    size_t name_size = strlen(span->name) + 1, device_size = strlen(span->device) + 1;
    kernel_total *total = calloc(1, sizeof *total + name_size + device_size);
    if (!total) return NULL;
    total->name = memcpy(total->names, span->name, name_size);
    total->device = memcpy(total->names + name_size, span->device, device_size);
    if (!tsearch(total, &sums->by_name, compare)) {
        free(total);
        return NULL;
    }
    *(sums->last ? &sums->last->next : &sums->first) = total;
    sums->last = total;
    return total;
}

void totals_add(totals *sums, const kvm_span *span) {
    bool on_device = span->device[0] != '\0';
    if (!on_device || (span->kind != KVM_SPAN_LAUNCH && span->kind != KVM_SPAN_TRANSLATE)) return;
    kernel_total *total = total_for(sums, span);
    if (!total) {
        sums->incomplete = true;
    } else if (span->kind == KVM_SPAN_LAUNCH) {
        total->launches++;
        total->run_ns += span->duration_ns;
    } else {
        ++*(span->cache_hit ? &total->cache_hits : &total->translations);
        total->translate_ns += span->duration_ns;
    }
}

static double milliseconds(uint64_t nanoseconds) {
    return (double)nanoseconds / 1e6;
}

static void print_table(const totals *sums, uint64_t elapsed_ns) {
    int width = (int)strlen("elapsed");
    for (const kernel_total *total = sums->first; total; total = total->next)
        if (strlen(total->name) > (size_t)width) width = (int)strlen(total->name);
    fprintf(stderr, "%-*s  %-10s %10s %13s %11s %12s\n", width, "kernel", "device", "launches",
            "translate ms", "cache hits", "run ms");
    for (const kernel_total *total = sums->first; total; total = total->next)
        fprintf(stderr, "%-*s  %-10s %10" PRIu64 " %13.3f %11" PRIu64 " %12.3f\n", width, total->name,
                total->device, total->launches, milliseconds(total->translate_ns), total->cache_hits,
                milliseconds(total->run_ns));
    fprintf(stderr, "%-*s  %60.3f\n", width, "elapsed", milliseconds(elapsed_ns));
}

static void print_json(const totals *sums, uint64_t elapsed_ns) {
    fprintf(stderr, "{\"elapsed_ns\": %" PRIu64 ", \"kernels\": [", elapsed_ns);
    for (const kernel_total *total = sums->first; total; total = total->next) {
        fputs("{\"name\": ", stderr);
        show_json_string(stderr, total->name);
        fputs(", \"device\": ", stderr);
        show_json_string(stderr, total->device);
        fprintf(stderr,
                ", \"launches\": %" PRIu64 ", \"translations\": %" PRIu64 ", \"cache_hits\": %" PRIu64
                ", \"translate_ns\": %" PRIu64 ", \"run_ns\": %" PRIu64 "}%s",
                total->launches, total->translations, total->cache_hits, total->translate_ns, total->run_ns,
                total->next ? ", " : "");
    }
    fputs("]}\n", stderr);
}

exit_status totals_print(const totals *sums, uint64_t elapsed_ns, bool json) {
    if (sums->incomplete) return FAIL(EXIT_FAILED, "out of memory for --time");
    (json ? print_json : print_table)(sums, elapsed_ns);
    return EXIT_DONE;
}

void totals_release(totals *sums) {
    tdestroy(sums->by_name, free);
}
