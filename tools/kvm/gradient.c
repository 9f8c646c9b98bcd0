#include "tools/kvm/gradient.h"

#include "tools/common/choices.h"
#include "tools/common/matrices.h"
#include "tools/kvm/show.h"

#include <kvmrt/tape.h>
#include <stdlib.h>
#include <string.h>

static bool has_gradient(kvm_type type) {
    return type.scalar == KVM_F32 || type.scalar == KVM_F64 || type.scalar == KVM_F16 ||
           type.scalar == KVM_BF16;
}

static exit_status check_loss(const entry *callee) {
    const kvm_function_info *info = &callee->info;
    const kvm_param_info *first = info->result_count ? callee->results : NULL;
    if (first && has_gradient(first->type) && !first->type.rank && first->type.components == 1)
        return EXIT_DONE;
    if (info->kind == KVM_KERNEL)
        say_error("--grad needs a host function, and '%s' is a kernel", info->name);
    else
        say_error("--grad needs a first result that is one float, and '%s' has %s", info->name,
                  first ? show_param_type(first).text : "none");
    say_hint("run a host function that returns the loss first, as in '-> (loss: f32)'");
    return EXIT_BAD_INPUT;
}

static exit_status find_input(const entry *callee, const char *name, uint32_t *found) {
    choices floats = {.word = name};
    for (uint32_t i = 0; i < callee->info.param_count; i += param_width(&callee->params[i])) {
        const kvm_param_info *param = &callee->params[i];
        if (!has_gradient(param->type)) continue;
        *found = i;
        if (strcmp(param->name, name) == 0) return EXIT_DONE;
        choices_add(&floats, param->name, show_param_type(param).text);
    }
    say_error("--grad: '%s' has no parameter '%s' that holds floats", callee->info.name, name);
    choices_explain(&floats, "parameters with a gradient");
    return EXIT_BAD_INPUT;
}

static exit_status add_result(entry *callee, const char *name) {
    uint32_t first;
    TRY(find_input(callee, name, &first));
    char **made = &callee->gradient_names[callee->gradient_count];
    if (asprintf(made, "d_%s", name) < 0) {
        *made = NULL;
        return OUT_OF_MEMORY();
    }
    for (uint32_t i = 0; i < callee->info.result_count; i++)
        if (strcmp(callee->results[i].name, *made) == 0)
            return FAIL(EXIT_BAD_INPUT, "--grad %s: there is a result '%s' already", name, *made);
    for (uint32_t i = first; i < first + param_width(&callee->params[first]); i++) {
        const kvm_param_info *param = &callee->params[i];
        kvm_param_info *result = &callee->results[callee->info.result_count++];
        *result =
            (kvm_param_info){.size = sizeof *result, .name = *made, .type = param->type, .rows = param->rows};
        if (param->type.scalar != KVM_F64) result->type.scalar = KVM_F32;
        callee->gradient_params[callee->gradient_count++] = i;
    }
    return EXIT_DONE;
}

exit_status gradient_plan(entry *callee, const word_list *words) {
    if (!words->count) return EXIT_DONE;
    TRY(check_loss(callee));
    size_t count = callee->info.param_count;
    kvm_param_info *grown = realloc(callee->params, (2 * count + callee->info.result_count) * sizeof *grown);
    if (!grown) return OUT_OF_MEMORY();
    callee->params = grown;
    callee->results = grown + count;
    callee->gradient_params = calloc(count + 1, sizeof *callee->gradient_params);
    callee->gradient_names = calloc(count + 1, sizeof *callee->gradient_names);
    if (!callee->gradient_params || !callee->gradient_names) return OUT_OF_MEMORY();
    for (size_t i = 0; i < words->count; i++)
        for (char *rest = words->items[i]; rest;) TRY(add_result(callee, strsep(&rest, ",")));
    return EXIT_DONE;
}

kvm_status gradient_call(kvm_vm *vm, const entry *callee, const kvm_value *args, kvm_value *results,
                         const kvm_run_options *options, kvm_error *error) {
    uint32_t count = callee->gradient_count, own = callee->info.result_count - count;
    kvm_variable *inputs = calloc(count, sizeof *inputs);
    if (!inputs) {
        *error = (kvm_error){.status = KVM_ERROR_MEMORY, .message = "out of memory"};
        return error->status;
    }
    for (uint32_t i = 0; i < count; i++) {
        inputs[i].index = callee->gradient_params[i];
        if (args[inputs[i].index].type.rank) inputs[i].array = args[inputs[i].index];
    }
    kvm_tape *tape;
    kvm_status status = kvm_tape_begin(vm, NULL, &tape, error);
    if (!status)
        status =
            kvm_call(callee->function, args, callee->info.param_count, results, own, options, NULL, error);
    if (!status) status = kvm_tape_end(tape, error);
    if (!status)
        status = kvm_tape_gradient(tape, &(kvm_seed){0}, 1, inputs, results + own, count, NULL, error);
    kvm_tape_release(tape);
    free(inputs);
    return status;
}
