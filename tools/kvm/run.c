/* kvm PROG: checks all that it can, runs the entry, and delivers what it gives. */
#include "tools/kvm/run.h"

#include "tools/kvm/gradient.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Unbuffered output shows progress through a pipe, and finds at once that its reader has gone. */
static void show_output(run *job, const char *text, size_t length) {
    progress_line_hold(&job->guard.line);
    while (length > 0 && !job->text_failure) {
        ssize_t written = write(fileno(job->text), text, length);
        if (written >= 0) {
            text += written;
            length -= (size_t)written;
        } else if (errno != EINTR) {
            job->text_failure = errno;
        }
    }
    progress_line_release(&job->guard.line);
}

static void on_output(void *user, const char *text, size_t length) {
    run *job = user;
    transcript *printed = &job->current->printed;
    if (job->text_failure || printed->incomplete) return;
    if (job->asked->compare) transcript_add(printed, text, length);
    if (job->current == &job->shown) show_output(job, text, length);
    if (job->text_failure || printed->incomplete) watch_cancel(&job->guard);
}

static void on_notice(void *user, const char *text) {
    run *job = user;
    /* --json leaves out why a GPU is passed over, and --compare what the other devices' runs repeat. */
    if (job->current ? job->current != &job->shown : job->asked->json) return;
    if (job->current) progress_line_hold(&job->guard.line);
    say_note("%s", text);
    if (job->current) progress_line_release(&job->guard.line);
}

static void on_span(void *user, const kvm_span *span) {
    run *job = user;
    pthread_mutex_lock(&job->timeline_lock);
    if (job->recording && job->asked->time) totals_add(&job->sums, span);
    if (job->recording && job->asked->trace_path && !job->log.file.failure && !trace_add(&job->log, span))
        watch_cancel(&job->guard);
    pthread_mutex_unlock(&job->timeline_lock);
}

static void set_recording(run *job, bool recording) {
    pthread_mutex_lock(&job->timeline_lock);
    job->recording = recording;
    pthread_mutex_unlock(&job->timeline_lock);
}

static exit_status check_grid(const run *job) {
    const kvm_function_info *info = &job->callee.info;
    if ((info->kind == KVM_KERNEL) == job->asked->has_grid) return EXIT_DONE;
    if (info->kind == KVM_KERNEL) {
        say_error("the kernel '%s' needs a launch size", info->name);
        say_hint("give --threads X[,Y[,Z]] or --blocks X[,Y[,Z]]");
    } else {
        say_error("--threads and --blocks are for a kernel, and '%s' is a host function", info->name);
        say_hint("--entry NAME launches a kernel directly; --cpu-threads N limits the cores in use");
    }
    return EXIT_BAD_INPUT;
}

/* `file` against the program, and against the first `earlier` destinations. */
static exit_status check_output(run *job, const output *file, size_t earlier) {
    TRY(program_protect(&job->asked->code, file, false));
    for (size_t i = 0; i < earlier; i++)
        if (outputs_collide(file, &job->products.destinations[i].file))
            return FAIL(EXIT_BAD_INPUT, "two outputs go to '%s'", file->path);
    if (file->descriptor == STDOUT_FILENO) job->text = stderr;
    return EXIT_DONE;
}

static exit_status plan_outputs(run *job) {
    results *products = &job->products;
    TRY(results_plan(products, &job->args, &job->asked->outputs));
    for (size_t i = 0; i < products->destination_count; i++)
        TRY(check_output(job, &products->destinations[i].file, i));
    if (!job->asked->trace_path) return EXIT_DONE;

    output *file = &job->log.file;
    TRY(output_plan(file, job->asked->trace_path));
    return check_output(job, file, products->destination_count);
}

static const char *without_dot_slash(const char *path) {
    while (strncmp(path, "./", 2) == 0) path += 2;
    return path;
}

/* -o may update an input: with that same argument, or under the very name that it was read by. */
static exit_status protect_input(const run *job, const input *file) {
    if (job->asked->trace_path && output_replaces(&job->log.file, file->path))
        return FAIL(EXIT_BAD_INPUT, "the trace '%s' would overwrite an input", job->log.file.path);
    for (size_t i = 0; i < job->products.destination_count; i++) {
        const destination *to = &job->products.destinations[i];
        bool is_meant = to->source->origin == file ||
                        strcmp(without_dot_slash(to->file.path), without_dot_slash(file->path)) == 0;
        if ((is_meant && !to->file.is_stream) || !output_replaces(&to->file, file->path)) continue;
        say_error("the output '%s' would overwrite an input, '%s'", to->file.path, file->path);
        say_hint("to replace that file, give -o the same path");
        return EXIT_BAD_INPUT;
    }
    return EXIT_DONE;
}

static exit_status load_inputs(run *job) {
    TRY(arguments_load(&job->args, job->vm));
    for (uint32_t i = 0; i < job->callee.info.param_count; i++)
        if (job->args.inputs[i].path) TRY(protect_input(job, &job->args.inputs[i]));
    return EXIT_DONE;
}

static exit_status prepare(run *job) {
    request *asked = job->asked;
    kvm_vm_options options = {.size = sizeof options,
                              .device = asked->device,
                              .cpu_threads = asked->cpu_threads,
                              .max_memory = asked->max_memory,
                              .on_output = on_output,
                              .on_span = asked->time || asked->trace_path ? on_span : NULL,
                              .on_notice = on_notice,
                              .checks = asked->compare ? 0 : asked->checks,
                              .user = job};
    kvm_error error;
    if (kvm_vm_create(&options, &job->vm, &error) != KVM_OK) return fail_with(&error);
    TRY(program_load(&asked->code, job->vm));

    const kvm_function *function;
    TRY(entry_find(&asked->code, asked->entry, &function));
    TRY(entry_describe(function, &job->callee));
    TRY(gradient_plan(&job->callee, &asked->gradients));
    TRY(check_grid(job));
    TRY(arguments_match(&job->args, &job->callee, &asked->arguments));
    TRY(plan_outputs(job));
    kvm_device **device = &job->shown.device;
    bool starts_on_cpu = asked->compare || asked->checks;
    if ((!starts_on_cpu || asked->device) &&
        kvm_device_find(job->vm, NULL, asked->code.module, device, &error) != KVM_OK)
        return fail_with(&error);
    if (starts_on_cpu && kvm_device_find(job->vm, "cpu", asked->code.module, device, &error) != KVM_OK)
        return fail_with(&error);
    if (asked->checks && !asked->compare && asked->device && strncmp(asked->device, "cpu", 3) != 0)
        say_note("--check runs on the CPU, not on %s", asked->device);
    return load_inputs(job);
}

static kvm_status call_entry(const run *job, trial *next) {
    const kvm_function_info *info = &job->callee.info;
    kvm_run_options options = {.size = sizeof options, .device = next->device};
    if (next == &job->shown) options.checks = job->asked->checks;
    if (job->callee.gradient_count)
        return gradient_call(job->vm, &job->callee, next->args, next->returned, &options, &next->error);
    if (info->kind == KVM_HOST)
        return kvm_call(job->callee.function, next->args, info->param_count, next->returned,
                        info->result_count, &options, NULL, &next->error);
    kvm_status status = kvm_launch(job->callee.function, job->asked->grid, next->args, info->param_count,
                                   &options, NULL, &next->error);
    return status == KVM_OK ? kvm_vm_sync(job->vm, NULL, &next->error) : status;
}

static exit_status judge(const run *job, const trial *done, bool may_decline) {
    const program *code = &job->asked->code;
    bool cancelled = done->status == KVM_ERROR_CANCELLED;
    if (job->guard.signal || (job->guard.timed_out && cancelled))
        return watch_explain(&job->guard, code, cancelled ? &done->error : NULL);
    bool goes_on = trial_has_verdict(done) || (may_decline && done->status == KVM_ERROR_UNSUPPORTED);
    if (done->status != KVM_OK && !cancelled && (done == &job->shown || !goes_on))
        program_say_error(code, &done->error);
    if (job->text_failure) return fail_stream(job->text, job->text_failure);
    if (done->printed.incomplete) return OUT_OF_MEMORY();
    if (goes_on) return EXIT_DONE;
    return cancelled && !job->log.file.failure ? fail_with(&done->error) : exit_status_of(done->status);
}

exit_status run_trial(run *job, trial *next, bool may_decline) {
    job->current = next;
    TRY(watch_begin(&job->guard, job->vm, job->asked->timeout_seconds));
    set_recording(job, true);
    uint64_t start_ns = monotonic_ns();
    next->status = call_entry(job, next);
    job->elapsed_ns += monotonic_ns() - start_ns;
    set_recording(job, false);
    watch_end(&job->guard);
    return judge(job, next, may_decline);
}

static exit_status execute(run *job) {
    job->shown.args = job->args.values;
    job->shown.returned = job->products.returned;
    TRY(job->asked->compare ? run_everywhere(job) : run_trial(job, &job->shown, false));
    return job->shown.status == KVM_OK ? EXIT_DONE : exit_status_of(job->shown.status);
}

static exit_status first_failure(exit_status first, exit_status second) {
    return first != EXIT_DONE ? first : second;
}

/* The trace and the times are most wanted when the run fails, so they are given then too. */
static exit_status carry_out(run *job) {
    const request *asked = job->asked;
    TRY(prepare(job));
    if (asked->trace_path) TRY(trace_begin(&job->log));
    exit_status status = execute(job);
    if (asked->trace_path) status = first_failure(status, trace_end(&job->log));
    if (status == EXIT_DONE) status = results_deliver(&job->products, job->text);
    if (asked->time) status = first_failure(status, totals_print(&job->sums, job->elapsed_ns, asked->json));
    return status;
}

exit_status command_run(request *asked) {
    run job = {.asked = asked, .text = stdout, .timeline_lock = PTHREAD_MUTEX_INITIALIZER};
    exit_status status = carry_out(&job);
    results_release(&job.products);
    arguments_release(&job.args);
    entry_release(&job.callee);
    kvm_vm_release(job.vm);
    trace_release(&job.log);
    totals_release(&job.sums);
    free(job.shown.printed.text);
    return status;
}
