/* kvm selftest: runs the built-in cases on one device, or on each. */
#include "tools/kvm/selftest.h"

#include "tools/kvm/command.h"
#include "tools/kvm/transcript.h"
#include "tools/kvm/watch.h"

#include <stdlib.h>
#include <string.h>

enum { PATIENCE_SECONDS = 60 };

typedef enum verdict { PASSED, FAILED, SKIPPED, VERDICTS } verdict;

typedef struct tester {
    kvm_vm *vm;
    kvm_device *device;
    kvm_device_info info;
    transcript printed;
    bool has_failed;
} tester;

static kvm_status call_main(tester *t, kvm_module *module, kvm_error *error) {
    kvm_run_options options = {.size = sizeof options, .device = t->device};
    kvm_event *event;
    kvm_status status = kvm_call(kvm_module_find(module, "main"), NULL, 0, NULL, 0, &options, &event, error);
    if (status != KVM_OK) return status;
    if (kvm_event_wait(event, PATIENCE_SECONDS * 1000000000ULL, error) == KVM_PENDING)
        kvm_event_cancel(event);
    status = kvm_event_wait(event, KVM_FOREVER, error);
    kvm_event_release(event);
    return status;
}

static kvm_status run_case(tester *t, const selftest_case *c, kvm_error *error) {
    kvm_module_options options = {.size = sizeof options, .name = c->name};
    kvm_module *module;
    t->printed.length = 0;
    kvm_status status = kvm_module_from_source(t->vm, c->source, &options, &module, error);
    if (status == KVM_OK) status = call_main(t, module, error);
    kvm_module_release(module);
    return status;
}

static bool ends_as_expected(const selftest_case *c, kvm_status status, const char *ending) {
    if (!c->fails) return status == KVM_OK;
    for (const char *const *text = c->error_texts; *text; text++)
        if (!strstr(ending, *text)) return false;
    return status == KVM_ERROR_TRAP || status == KVM_ERROR_REFUSED;
}

static verdict judge(tester *t, const selftest_case *c) {
    kvm_error error = {0};
    kvm_status status = run_case(t, c, &error);
    char ending[2 * sizeof error] = "no error";
    if (status == KVM_ERROR_CANCELLED)
        snprintf(ending, sizeof ending, "no end within %d s", PATIENCE_SECONDS);
    else if (status != KVM_OK)
        kvm_format_error(ending, sizeof ending, &error);

    const char *device = t->info.name;
    if (status == KVM_ERROR_UNSUPPORTED) {
        printf("%s: skipped %s: %s\n", device, c->name, error.message);
        return SKIPPED;
    }
    if (!ends_as_expected(c, status, ending)) {
        printf("%s: FAILED %s: how it ends\n  expected: %s", device, c->name,
               c->fails ? "an error" : "no error");
        for (const char *const *text = c->error_texts; *text; text++)
            printf("%s \"%s\"", text == c->error_texts ? " with" : ",", *text);
        printf("\n  got:      %s\n", ending);
        return FAILED;
    }
    line_difference line;
    if (!texts_differ(c->output, strlen(c->output), t->printed.text, t->printed.length, &line)) return PASSED;
    if (c->has_subnormals && (t->info.flushes_f32_subnormals || t->info.flushes_f64_subnormals)) {
        printf("%s: skipped %s: it uses subnormals, which the device flushes\n", device, c->name);
        return SKIPPED;
    }
    printf("%s: FAILED %s: line %zu of the output\n  expected: %s\n  got:      %s\n", device, c->name,
           line.number, line.shown[0], line.shown[1]);
    return FAILED;
}

static exit_status test_device(tester *t, const char *name) {
    kvm_error error;
    t->info.size = sizeof t->info;
    if (kvm_device_find(t->vm, name, NULL, &t->device, &error) != KVM_OK ||
        kvm_device_describe(t->device, &t->info, &error) != KVM_OK)
        return fail_with(&error);
    printf("%s: %s\n", t->info.name, t->info.description);
    size_t counts[VERDICTS] = {0};
    uint64_t start_ns = monotonic_ns();
    for (size_t i = 0; i < selftest_case_count; i++) {
        TRY(finish_stream(stdout));
        counts[judge(t, &selftest_cases[i])]++;
        if (t->printed.incomplete) return OUT_OF_MEMORY();
    }
    printf("%s: %zu passed, %zu failed, %zu skipped, in %.1f s\n", t->info.name, counts[PASSED],
           counts[FAILED], counts[SKIPPED], (double)(monotonic_ns() - start_ns) * 1e-9);
    t->has_failed |= counts[FAILED] > 0 || counts[PASSED] == 0;
    return EXIT_DONE;
}

/* A device that does not open keeps no other from its turn. */
static exit_status test_all(tester *t) {
    kvm_device_info info = {.size = sizeof info};
    kvm_error error;
    exit_status status = EXIT_DONE;
    for (uint32_t i = 0; status != EXIT_FAILED && kvm_device_list(t->vm, i, &info, &error) == KVM_OK; i++) {
        if (info.absent[0]) printf("%s: absent: %s\n", info.name, info.absent);
        exit_status last = info.absent[0] ? EXIT_DONE : test_device(t, info.name);
        if (last != EXIT_DONE) status = last;
    }
    return status != EXIT_DONE || error.status == KVM_ERROR_NO_DEVICE ? status : fail_with(&error);
}

exit_status command_selftest(request *asked) {
    tester t = {0};
    /* With no cache folder, it is today's driver that is tested, and not what an earlier run kept. */
    kvm_vm_options options = {
        .size = sizeof options, .on_output = transcript_add, .user = &t.printed, .cache_dir = ""};
    kvm_error error;
    if (kvm_vm_create(&options, &t.vm, &error) != KVM_OK) return fail_with(&error);
    exit_status status = asked->device ? test_device(&t, asked->device) : test_all(&t);
    kvm_vm_release(t.vm);
    free(t.printed.text);
    return t.has_failed ? EXIT_FAILED : status;
}
