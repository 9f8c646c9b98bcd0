/* Takes completions in the program's own libuv loop: each job's event has a descriptor for uv_poll, so the
 * loop never blocks on the VM, and all of the program's code runs on the loop's thread.
 *   cc event_loop.c $(pkg-config --cflags --libs kvmrt libuv) */
#include <inttypes.h>
#include <kvmrt/kvm.h>
#include <stdio.h>
#include <uv.h>

static const char source[] = "kernel add_squares(total: inout u64[])\n"
                             "    i = to.u64 gid.x\n"
                             "    square = mul i, i\n"
                             "    atomic.add total[0], square\n"
                             "end\n"
                             "host sum_of_squares(n: u32) -> u64\n"
                             "    total = alloc u64[1]\n"
                             "    launch add_squares(total) threads n\n"
                             "    sum = load total[0]\n"
                             "    return sum\n"
                             "end\n";

typedef struct job {
    uv_poll_t poll;
    uint32_t n;
    kvm_event *event;
    kvm_value sum; /* the VM fills it in before the event ends */
    int *failures;
} job;

static void report(const kvm_error *error, int *failures) {
    char text[4096];
    kvm_format_error(text, sizeof text, error);
    fprintf(stderr, "%s\n", text);
    ++*failures;
}

/* The event owns the descriptor, so it outlives the handle that watches it. */
static void on_closed(uv_handle_t *handle) {
    kvm_event_release(((job *)handle->data)->event);
}

static void on_ended(uv_poll_t *poll, int status, int events) {
    (void)status;
    (void)events;
    job *j = poll->data;
    kvm_error error;
    if (kvm_event_wait(j->event, 0, &error) == KVM_OK)
        printf("the squares below %" PRIu32 " add up to %" PRIu64 "\n", j->n, j->sum.as.u64[0]);
    else
        report(&error, j->failures);
    uv_close((uv_handle_t *)poll, on_closed);
}

static void start(uv_loop_t *loop, const kvm_function *function, job *j) {
    kvm_value n = kvm_u32(j->n);
    kvm_error error;
    int descriptor;
    if (kvm_call(function, &n, 1, &j->sum, 1, NULL, &j->event, &error) ||
        kvm_event_descriptor(j->event, &descriptor, &error)) {
        report(&error, j->failures);
        kvm_event_release(j->event);
        return;
    }
    j->poll.data = j;
    if (uv_poll_init(loop, &j->poll, descriptor) || uv_poll_start(&j->poll, UV_READABLE, on_ended)) {
        fputs("cannot watch an event\n", stderr);
        ++*j->failures;
    }
}

int main(void) {
    kvm_vm *vm = NULL;
    kvm_module *module = NULL;
    kvm_error error;
    int failures = 0;
    job jobs[] = {{.n = 10}, {.n = 1000}, {.n = 100000}};
    if (kvm_vm_create(NULL, &vm, &error) || kvm_module_from_source(vm, source, NULL, &module, &error))
        report(&error, &failures);

    uv_loop_t *loop = uv_default_loop();
    for (size_t i = 0; !failures && i < sizeof jobs / sizeof *jobs; i++) {
        jobs[i].failures = &failures;
        start(loop, kvm_module_find(module, "sum_of_squares"), &jobs[i]);
    }
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    kvm_module_release(module);
    kvm_vm_release(vm);
    return failures != 0;
}
