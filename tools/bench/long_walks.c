/* Times long kernels and stopping them, on the random walk. Each prints milliseconds.
 *
 *   PROGRAM DEVICE THREADS time          the median warm time of walks just short enough never to pause
 *   PROGRAM DEVICE THREADS slice         the median time between two steps of a wide launch's progress
 *   PROGRAM DEVICE THREADS cancel_wide   the longest of several waits from a cancel to that launch's end
 *   PROGRAM DEVICE THREADS cancel_long   the same for few walks of billions of steps
 */
#include "bench.h"

#include <kvmrt/kvm.h>
#include <string.h>

enum { TIMED_RUNS = 3, SLICES = 9, CANCELS = 8, WARM_UP_MS = 250, STAGGER_MS = 7, POLL_MS = 1 };

typedef struct walks {
    uint32_t walkers, steps;
} walks;

static const walks timed = {16384, 16000}, tiny = {1, 1};

static walks wide(void) {
    uint32_t factor = requested_shrink() * requested_shrink();
    return (walks){UINT32_MAX, (1000 + factor - 1) / factor};
}

static walks endless(void) {
    return (walks){16384 / requested_shrink() / requested_shrink(), UINT32_MAX};
}

typedef struct session {
    kvm_vm *vm;
    kvm_module *module;
    kvm_error error;
} session;

static void expect(const session *s, kvm_status status, kvm_status wanted) {
    if (status != wanted) fail(kvm_status_name(status), status > KVM_PENDING ? s->error.message : "too soon");
}

static kvm_event *start(session *s, walks w) {
    kvm_buffer *returned;
    kvm_event *event;
    expect(s, kvm_buffer_create(s->vm, sizeof(uint32_t), &returned, &s->error), KVM_OK);
    const kvm_value args[] = {kvm_u32(SEED), kvm_u32(w.steps), kvm_array(returned, KVM_U32, 1)};
    expect(s,
           kvm_launch(kvm_module_find(s->module, "walk"), kvm_threads(w.walkers, 1, 1), args, 3, NULL, &event,
                      &s->error),
           KVM_OK);
    kvm_buffer_release(returned);
    return event;
}

/* Returns how long it has waited. */
static double await(session *s, kvm_event *event, kvm_status wanted) {
    double since = now_ms();
    if (wanted == KVM_ERROR_CANCELLED) kvm_event_cancel(event);
    expect(s, kvm_event_wait(event, KVM_FOREVER, &s->error), wanted);
    kvm_event_release(event);
    return now_ms() - since;
}

static void sleep_ms(long ms) {
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

static double time_ms(session *s) {
    double times[TIMED_RUNS];
    await(s, start(s, timed), KVM_OK);
    for (int run = 0; run < TIMED_RUNS; run++) {
        double since = now_ms();
        await(s, start(s, timed), KVM_OK);
        times[run] = now_ms() - since;
    }
    return median(times, TIMED_RUNS);
}

static double share_done(session *s, kvm_event *event) {
    kvm_progress progress = {.size = sizeof progress};
    expect(s, kvm_vm_progress(s->vm, event, &progress, &s->error), KVM_OK);
    return progress.share;
}

static double slice_ms(session *s) {
    double times[SLICES];
    kvm_event *event = start(s, wide());
    sleep_ms(WARM_UP_MS);
    for (int slice = 0; slice < SLICES; slice++) {
        double since = now_ms(), share = share_done(s, event);
        while (share_done(s, event) == share) {
            expect(s, kvm_event_wait(event, 0, &s->error), KVM_PENDING);
            sleep_ms(POLL_MS);
        }
        sleep_ms(POLL_MS);
        times[slice] = now_ms() - since;
    }
    await(s, event, KVM_ERROR_CANCELLED);
    return median(times, SLICES);
}

/* A driver's compiler cannot be stopped, so the first cancel, which may wait for it, does not count. */
static double cancel_ms(session *s, walks w) {
    double longest = 0;
    for (long run = 0; run <= CANCELS; run++) {
        kvm_event *event = start(s, w);
        sleep_ms(WARM_UP_MS + run * STAGGER_MS);
        double ms = await(s, event, KVM_ERROR_CANCELLED);
        if (run && ms > longest) longest = ms;
    }
    return longest;
}

static double measure(session *s, const char *what) {
    if (strcmp(what, "time") == 0) return time_ms(s);
    if (strcmp(what, "slice") == 0) return slice_ms(s);
    if (strcmp(what, "cancel_wide") == 0) return cancel_ms(s, wide());
    if (strcmp(what, "cancel_long") == 0) return cancel_ms(s, endless());
    fail(what, "no such measurement");
}

int main(int argc, char **argv) {
    if (argc != 4) fail("usage", "PROGRAM DEVICE THREADS time|slice|cancel_wide|cancel_long");
    session s;
    kvm_vm_options options = {.size = sizeof options, .device = argv[1], .cpu_threads = parse_count(argv[2])};
    expect(&s, kvm_vm_create(&options, &s.vm, &s.error), KVM_OK);
    expect(&s, kvm_module_from_file(s.vm, "kvmrt/walk.kasm", NULL, &s.module, &s.error), KVM_OK);
    await(&s, start(&s, tiny), KVM_OK);
    printf("%.6f\n", measure(&s, argv[3]));
    kvm_module_release(s.module);
    kvm_vm_release(s.vm);
    return 0;
}
