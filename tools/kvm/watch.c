/* The thread that stops a run. Each message on its pipe is one byte: a signal's number, or one of two more.
 */
#include "tools/kvm/watch.h"

#include "tools/common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RUN_ENDED = 0, CANCEL = 255, SILENCE = -1 };

/* A cancel reaches only what has been submitted, so it is repeated. */
static const double REPEAT_SECONDS = 0.01;
/* A run that outlasts this is stuck where no cancel reaches, such as in a write to a pipe that nobody reads.
 */
static const double PATIENCE_SECONDS = 3;

static const double FIRST_DRAW_SECONDS = 1, REDRAW_SECONDS = 0.1;

uint64_t monotonic_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static double now(void) {
    return (double)monotonic_ns() * 1e-9;
}

static int next_message(const watch *guard, double deadline) {
    for (;;) {
        double milliseconds = ceil((deadline - now()) * 1000);
        if (milliseconds <= 0) return SILENCE;
        struct pollfd readable = {.fd = guard->pipe[0], .events = POLLIN};
        unsigned char message;
        if (poll(&readable, 1, milliseconds < INT32_MAX ? (int)milliseconds : INT32_MAX) > 0 &&
            read(guard->pipe[0], &message, 1) == 1)
            return message;
    }
}

static void send_message(const watch *guard, unsigned char message) {
    while (write(guard->pipe[1], &message, 1) < 0 && errno == EINTR) continue;
}

static const char *reason(const watch *guard) {
    return guard->timed_out ? "timed out" : guard->signal == SIGINT ? "interrupted" : "terminated";
}

static exit_status status_of(const watch *guard) {
    return guard->signal ? (exit_status)(EXIT_SIGNAL + guard->signal) : EXIT_FAILED;
}

/* The stuck thread may hold standard error's lock, and that may be the stuck pipe. */
static _Noreturn void give_up(const watch *guard) {
    struct pollfd writable = {.fd = STDERR_FILENO, .events = POLLOUT};
    kvm_progress stuck = {.size = sizeof stuck};
    bool is_named = kvm_vm_progress(guard->vm, NULL, &stuck, NULL) == KVM_OK && stuck.submission;
    if (poll(&writable, 1, 0) > 0)
        dprintf(STDERR_FILENO, "%s: error: %s, and %s%s%s did not stop\n", program_name, reason(guard),
                is_named ? "'" : "the run", stuck.function, is_named ? "'" : "");
    process_abandon((int)status_of(guard));
}

/* The first message, or SILENCE at the time-out. */
static int await_news(watch *guard) {
    double start = now(), deadline = guard->timeout_seconds > 0 ? start + guard->timeout_seconds : INFINITY;
    double next_draw = guard->line.is_wanted ? start + FIRST_DRAW_SECONDS : INFINITY;
    while (next_draw < deadline) {
        int message = next_message(guard, next_draw);
        if (message != SILENCE) return message;
        progress_line_draw(&guard->line, guard->vm, now() - start);
        next_draw = now() + REDRAW_SECONDS;
    }
    return next_message(guard, deadline);
}

static void *keep_watch(void *user) {
    watch *guard = user;
    int message = await_news(guard);
    guard->timed_out = message == SILENCE;
    for (double deadline = now() + PATIENCE_SECONDS; message != RUN_ENDED;) {
        if (message != SILENCE && message != CANCEL) guard->signal = message;
        if (now() > deadline && (guard->signal || guard->timed_out)) give_up(guard);
        kvm_vm_cancel(guard->vm);
        message = next_message(guard, now() + REPEAT_SECONDS);
    }
    return NULL;
}

exit_status watch_begin(watch *guard, kvm_vm *vm, double timeout_seconds) {
    *guard = (watch){.vm = vm, .timeout_seconds = timeout_seconds, .line = progress_line_new()};
    if (pipe2(guard->pipe, O_CLOEXEC) != 0)
        return FAIL(EXIT_FAILED, "cannot make a pipe: %s", strerror(errno));
    int cause = pthread_create(&guard->thread, NULL, keep_watch, guard);
    if (cause != 0) {
        close(guard->pipe[0]);
        close(guard->pipe[1]);
        return FAIL(EXIT_FAILED, "cannot start a thread: %s", strerror(cause));
    }
    process_divert_signals(guard->pipe[1]);
    return EXIT_DONE;
}

void watch_cancel(watch *guard) {
    send_message(guard, CANCEL);
}

void watch_end(watch *guard) {
    process_divert_signals(-1);
    send_message(guard, RUN_ENDED);
    pthread_join(guard->thread, NULL);
    progress_line_hold(&guard->line);
    progress_line_release(&guard->line);
    close(guard->pipe[0]);
    close(guard->pipe[1]);
}

exit_status watch_explain(const watch *guard, const program *code, const kvm_error *cancelled) {
    kvm_error error = cancelled ? *cancelled : (kvm_error){0};
    char when[48] = "", where[sizeof error.function + 32] = "";
    if (guard->timed_out) snprintf(when, sizeof when, " after %g s", guard->timeout_seconds);
    kvm_function_info info = {.size = sizeof info};
    if (kvm_function_describe(kvm_module_find(code->module, error.function), &info, NULL) == KVM_OK)
        snprintf(where, sizeof where, " in %s '%s'", info.kind == KVM_KERNEL ? "kernel" : "host function",
                 error.function);
    snprintf(error.message, sizeof error.message, "%s%s%s", reason(guard), when, where);
    error.function[0] = '\0';
    say_library_error(&error, NULL);
    return status_of(guard);
}
