/* Chooses the entry, and reads its signature. */
#include "tools/kvm/entry.h"

#include "tools/common/choices.h"

#include <stdlib.h>
#include <string.h>

/* Lists all entries and the kernels among them, and gives the last kernel. */
static exit_status survey(const program *code, choices *entries, choices *kernels,
                          const kvm_function **kernel) {
    const kvm_function *next;
    for (uint32_t i = 0; (next = kvm_module_function(code->module, i)); i++) {
        kvm_function_info info = {.size = sizeof info};
        kvm_error error;
        if (kvm_function_describe(next, &info, &error) != KVM_OK) return fail_with(&error);
        choices_add(entries, info.name, NULL);
        if (info.kind != KVM_KERNEL) continue;
        choices_add(kernels, info.name, NULL);
        *kernel = next;
    }
    return EXIT_DONE;
}

exit_status entry_find(const program *code, const char *name, const kvm_function **function) {
    *function = kvm_module_find(code->module, name ? name : "main");
    if (*function) return EXIT_DONE;

    choices entries = {.word = name}, kernels = {0};
    TRY(survey(code, &entries, &kernels, function));
    if (!name && kernels.count == 1) return EXIT_DONE;
    if (entries.count == 0)
        return FAIL(EXIT_BAD_INPUT, "'%s' has nothing to run: no kernel and no host function", code->path);
    if (name)
        say_error("'%s' has no kernel or host function '%s'", code->path, name);
    else
        say_error("'%s' has no main: choose what to run with --entry", code->path);
    choices_explain(&entries, "entries");
    return EXIT_BAD_INPUT;
}

exit_status entry_find_kernel(const program *code, const char *name, const kvm_function **kernel) {
    if (name) return entry_find(code, name, kernel);
    choices entries = {0}, kernels = {0};
    TRY(survey(code, &entries, &kernels, kernel));
    if (kernels.count == 1) return EXIT_DONE;
    if (kernels.count == 0) return FAIL(EXIT_BAD_INPUT, "'%s' has no kernel", code->path);
    say_error("'%s' has several kernels: choose one with --entry", code->path);
    choices_explain(&kernels, "kernels");
    return EXIT_BAD_INPUT;
}

static bool is_taken(const entry *described, const char *name) {
    for (uint32_t i = 0; i < described->info.result_count; i++)
        if (strcmp(described->results[i].name, name) == 0) return true;
    return false;
}

static void name_result(entry *described, uint32_t index) {
    char *name = described->result_names[index];
    if (described->info.result_count == 1)
        snprintf(name, sizeof *described->result_names, "result");
    else
        snprintf(name, sizeof *described->result_names, "result%u", index);
    for (uint32_t other = described->info.result_count; is_taken(described, name); other++)
        snprintf(name, sizeof *described->result_names, "result%u", other);
    described->results[index].name = name;
}

exit_status entry_describe(const kvm_function *function, entry *described) {
    *described = (entry){.function = function, .info.size = sizeof described->info};
    kvm_error error;
    if (kvm_function_describe(function, &described->info, &error) != KVM_OK) return fail_with(&error);
    uint32_t params = described->info.param_count, results = described->info.result_count;
    described->params = calloc((size_t)params + results + 1, sizeof *described->params);
    described->result_names = calloc((size_t)results + 1, sizeof *described->result_names);
    if (!described->params || !described->result_names) return OUT_OF_MEMORY();
    described->results = described->params + params;

    for (uint32_t i = 0; i < params; i++) {
        described->params[i].size = sizeof described->params[i];
        if (kvm_function_param(function, i, &described->params[i], &error) != KVM_OK)
            return fail_with(&error);
    }
    for (uint32_t i = 0; i < results; i++) {
        described->results[i].size = sizeof described->results[i];
        if (kvm_function_result(function, i, &described->results[i], &error) != KVM_OK)
            return fail_with(&error);
    }
    for (uint32_t i = 0; i < results; i++)
        if (!described->results[i].name[0]) name_result(described, i);
    return EXIT_DONE;
}

void entry_release(entry *described) {
    free(described->params);
    free(described->result_names);
    for (uint32_t i = 0; described->gradient_names && i <= described->gradient_count; i++)
        free(described->gradient_names[i]);
    free(described->gradient_names);
    free(described->gradient_params);
}
