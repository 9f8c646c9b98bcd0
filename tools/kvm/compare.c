/* kvm --compare: holds the runs of each tier of the CPU, and of each other device, to the CPU's own. */
#include "tools/kvm/run.h"

#include <string.h>

typedef struct comparison {
    run *job;
    trial untouched; /* the arguments as they were loaded */
} comparison;

/* `cpu` may never leave its interpreter in a short run, or leave it at once with a warm cache. */
static const char *const tiers[] = {"cpu:interp", "cpu:native"};

static bool is_tier(const char *name) {
    return !strcmp(name, tiers[0]) || !strcmp(name, tiers[1]);
}

static exit_status try_device(comparison *all, const char *name, trial *other) {
    run *job = all->job;
    bool may_decline = !job->asked->device || strcmp(name, job->asked->device) != 0;
    other->status = kvm_device_find(job->vm, name, job->asked->code.module, &other->device, &other->error);
    if (other->status == KVM_OK) {
        if (other->device == job->shown.device) return EXIT_DONE;
        TRY(trial_fork(other, job->vm, &job->callee, all->untouched.args));
        TRY(run_trial(job, other, may_decline));
    }
    if (!trial_has_verdict(other)) {
        bool is_absent = is_tier(name) && other->status == KVM_ERROR_NO_DEVICE;
        if (!may_decline || (other->status != KVM_ERROR_UNSUPPORTED && !is_absent))
            return fail_with(&other->error);
        say_note("%s is left out: %s", name, other->error.message);
        return EXIT_DONE;
    }
    TRY(trials_compare(&job->callee, &job->shown, other));
    say_note("%s agrees with cpu", name);
    return EXIT_DONE;
}

static exit_status compare_with(comparison *all, const char *name) {
    trial other = {0};
    exit_status status = try_device(all, name, &other);
    trial_release(&other, &all->job->callee);
    return status;
}

static exit_status compare_with_all(comparison *all) {
    kvm_device_info info = {.size = sizeof info};
    kvm_error error;
    for (uint32_t i = 0; kvm_device_list(all->job->vm, i, &info, &error) == KVM_OK; i++)
        if (!info.absent[0]) TRY(compare_with(all, info.name));
    return error.status == KVM_ERROR_NO_DEVICE ? EXIT_DONE : fail_with(&error);
}

static exit_status compare(comparison *all) {
    run *job = all->job;
    TRY(trial_fork(&all->untouched, job->vm, &job->callee, job->shown.args));
    TRY(run_trial(job, &job->shown, false));
    /* A finding is a trap that no other run has. */
    if (job->asked->checks && job->shown.status == KVM_ERROR_TRAP) return EXIT_DONE;
    for (size_t i = 0; i < COUNT_OF(tiers); i++) TRY(compare_with(all, tiers[i]));
    const char *named = job->asked->device;
    if (!named) TRY(compare_with_all(all));
    if (named && !is_tier(named)) TRY(compare_with(all, named));
    return EXIT_DONE;
}

exit_status run_everywhere(run *job) {
    comparison all = {.job = job};
    exit_status status = compare(&all);
    trial_release(&all.untouched, &job->callee);
    return status;
}
