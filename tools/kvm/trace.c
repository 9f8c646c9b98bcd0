/* --trace: each span is a complete ("X") event, and each of the VM's tracks a thread. */
#include "tools/kvm/show.h"
#include "tools/kvm/timeline.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

static const char *category(kvm_span_kind kind) {
    switch (kind) {
    case KVM_SPAN_TRANSLATE: return "translate";
    case KVM_SPAN_LAUNCH: return "launch";
    case KVM_SPAN_COPY: return "copy";
    case KVM_SPAN_FILL: return "fill";
    case KVM_SPAN_WAIT: return "wait";
    case KVM_SPAN_HOST: return "host";
    }
    return "other";
}

static bool still_whole(trace *log) {
    if (!log->file.failure && ferror(log->file.file)) log->file.failure = errno ? errno : EIO;
    return !log->file.failure;
}

exit_status trace_begin(trace *log) {
    TRY(output_open(&log->file));
    fprintf(log->file.file,
            "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
            "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"args\":{\"name\":\"%s\"}}",
            program_name);
    return EXIT_DONE;
}

/* Viewers take thread 0 for the idle one. */
static uint64_t thread_of(const kvm_span *span) {
    return (uint64_t)span->track + 1;
}

/* A track goes without a name if memory has run out. */
static void name_track(trace *log, const kvm_span *span) {
    for (size_t i = 0; i < log->named_count; i++)
        if (log->named_tracks[i] == span->track) return;
    uint32_t *grown = realloc(log->named_tracks, (log->named_count + 1) * sizeof *grown);
    if (!grown) return;
    log->named_tracks = grown;
    grown[log->named_count++] = span->track;
    FILE *out = log->file.file;
    fprintf(out,
            ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":1,\"tid\":%" PRIu64 ",\"args\":{\"name\":",
            thread_of(span));
    show_json_string(out, category(span->kind));
    fputs("}}", out);
}

static void put_microseconds(FILE *out, const char *key, uint64_t nanoseconds) {
    fprintf(out, ",\"%s\":%" PRIu64 ".%03u", key, nanoseconds / 1000, (unsigned)(nanoseconds % 1000));
}

bool trace_add(trace *log, const kvm_span *span) {
    if (log->file.failure) return false;
    name_track(log, span);
    FILE *out = log->file.file;
    fprintf(out,
            ",\n{\"ph\":\"X\",\"cat\":\"%s\",\"pid\":1,\"tid\":%" PRIu64 ",\"name\":", category(span->kind),
            thread_of(span));
    show_json_string(out, span->name);
    put_microseconds(out, "ts", span->start_ns);
    put_microseconds(out, "dur", span->duration_ns);
    fputs(",\"args\":{\"device\":", out);
    show_json_string(out, span->device[0] ? span->device : "host");
    if (span->submission) fprintf(out, ",\"submission\":%" PRIu64, span->submission);
    if (span->kind == KVM_SPAN_LAUNCH) fprintf(out, ",\"threads\":%" PRIu64, span->amount);
    if (span->kind == KVM_SPAN_COPY || span->kind == KVM_SPAN_FILL)
        fprintf(out, ",\"bytes\":%" PRIu64, span->amount);
    if (span->kind == KVM_SPAN_TRANSLATE) fprintf(out, ",\"cache_hit\":%s", show_bool(span->cache_hit));
    fputs("}}", out);
    return still_whole(log);
}

exit_status trace_end(trace *log) {
    fputs("\n]}\n", log->file.file);
    still_whole(log);
    TRY(output_close(&log->file));
    return output_commit(&log->file);
}

void trace_release(trace *log) {
    output_release(&log->file);
    free(log->named_tracks);
}
