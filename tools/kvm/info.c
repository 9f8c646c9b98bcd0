/* kvm info: a program's entries, as text or JSON. */
#include "tools/common/matrices.h"
#include "tools/kvm/command.h"
#include "tools/kvm/entry.h"
#include "tools/kvm/show.h"
#include "tools/kvm/show_block.h"

static const char *kind_name(const entry *described) {
    return described->info.kind == KVM_KERNEL ? "kernel" : "host";
}

static void print_default(const kvm_value *value) {
    if (value->type.rank)
        fputs("[]", stdout);
    else
        show_value(stdout, value);
}

static void print_params(const kvm_param_info *params, uint32_t count, bool are_results) {
    putchar('(');
    for (const kvm_param_info *param = params; param < params + count; param += param_width(param)) {
        const char *access = are_results ? NULL : show_access(param->type);
        printf("%s%s: %s%s%s", param == params ? "" : ", ", param->name, access ? access : "",
               access ? " " : "", show_param_type(param).text);
        if (!param->default_value) continue;
        fputs(" = ", stdout);
        print_default(param->default_value);
    }
    putchar(')');
}

/* The signature shows only words for a block, and no format for an image. */
static void print_blocks(const entry *described) {
    for (const kvm_param_info *param = described->params; param < described->results; param++)
        if (param->binding && !param->binding->is_packed)
            printf("\n    %s holds %s", param->name, block_describe_layout(&param->binding->layout).text);
        else if (param->binding && param->binding->resource >= KVM_STORAGE_IMAGE)
            printf("\n    %s is an image of the format %s", param->name, param->binding->layout.name);
}

static bool describe_sum(const entry *described, uint32_t index, kvm_sum_info *sum) {
    *sum = (kvm_sum_info){.size = sizeof *sum};
    return kvm_function_sum(described->function, index, sum, NULL) == KVM_OK;
}

static void print_sums(const entry *described) {
    kvm_sum_info sum;
    for (uint32_t i = 0; describe_sum(described, i, &sum); i++) {
        printf(sum.is_exact ? "\n    %s is an exact sum%s"
                            : "\n    %s depends on the order of its atomics: %s",
               sum.array, sum.reason);
        if (!sum.is_exact && sum.at.line) printf(" (%s:%u)", sum.at.file, sum.at.line);
    }
}

static void print_entry(const entry *described) {
    const kvm_function_info *info = &described->info;
    printf("%s %s", kind_name(described), info->name);
    print_params(described->params, info->param_count, false);
    if (info->result_count > 0) {
        fputs(" -> ", stdout);
        print_params(described->results, info->result_count, true);
    }
    if (info->kind == KVM_KERNEL) {
        printf(" block %u", info->block[0]);
        if (info->block[1] > 1 || info->block[2] > 1) printf(", %u", info->block[1]);
        if (info->block[2] > 1) printf(", %u", info->block[2]);
        if (info->fast) fputs(" fast", stdout);
    }
    print_blocks(described);
    if (info->kind == KVM_KERNEL) {
        if (info->shared_bytes) printf("\n    shared memory: %u bytes a block", info->shared_bytes);
        if (info->local_bytes) printf("\n    local memory: %u bytes a thread", info->local_bytes);
        if (info->needs_whole_blocks) fputs("\n    needs whole blocks", stdout);
        if (info->features) fputs("\n    needs ", stdout);
        show_features(stdout, info->features, "");
        print_sums(described);
    }
    putchar('\n');
}

/* A string that can be given back as an argument: JSON has no nan, and its readers round 64-bit integers. */
static void print_json_default(const kvm_value *value) {
    fputs(", \"default\": \"", stdout);
    print_default(value);
    putchar('"');
}

static void print_json_params(const kvm_param_info *params, uint32_t count, bool are_results) {
    printf(", \"%s\": [", are_results ? "results" : "params");
    for (const kvm_param_info *param = params; param < params + count; param += param_width(param)) {
        kvm_type type = param->type, scalar = {.scalar = type.scalar, .components = 1};
        fputs(param == params ? "{\"name\": " : ", {\"name\": ", stdout);
        show_json_string(stdout, param->name);
        printf(", \"type\": \"%s\", \"scalar\": \"%s\", \"components\": %u, \"rank\": %u",
               show_param_type(param).text, show_type(scalar).text, type.components * param_width(param),
               type.rank);
        if (param->rows) printf(", \"rows\": %u", param->rows);
        if (!are_results && show_access(type)) printf(", \"access\": \"%s\"", show_access(type));
        if (param->default_value) print_json_default(param->default_value);
        if (param->binding) show_binding_json(stdout, param->binding);
        putchar('}');
    }
    putchar(']');
}

static void print_json_sums(const entry *described) {
    kvm_sum_info sum;
    for (uint32_t i = 0; describe_sum(described, i, &sum); i++) {
        fputs(i ? ", {\"array\": " : ", \"sums\": [{\"array\": ", stdout);
        show_json_string(stdout, sum.array);
        printf(", \"exact\": %s, \"reason\": ", show_bool(sum.is_exact));
        show_json_string(stdout, sum.reason);
        fputs(", \"file\": ", stdout);
        show_json_string(stdout, sum.at.file);
        printf(", \"line\": %u}", sum.at.line);
    }
    if (described->info.sum_count) putchar(']');
}

static void print_json_entry(const entry *described) {
    const kvm_function_info *info = &described->info;
    fputs("\n  {\"name\": ", stdout);
    show_json_string(stdout, info->name);
    printf(", \"kind\": \"%s\"", kind_name(described));
    print_json_params(described->params, info->param_count, false);
    print_json_params(described->results, info->result_count, true);
    if (info->kind == KVM_KERNEL) {
        printf(", \"block\": [%u, %u, %u], \"shared_bytes\": %u, \"local_bytes\": %u, "
               "\"needs_whole_blocks\": %s, \"fast\": %s, \"features\": [",
               info->block[0], info->block[1], info->block[2], info->shared_bytes, info->local_bytes,
               show_bool(info->needs_whole_blocks), show_bool(info->fast));
        show_features(stdout, info->features, "\"");
        putchar(']');
        print_json_sums(described);
    }
    putchar('}');
}

static exit_status print_function(const kvm_function *function, bool json) {
    entry described;
    exit_status status = entry_describe(function, &described);
    if (status == EXIT_DONE) (json ? print_json_entry : print_entry)(&described);
    entry_release(&described);
    return status;
}

static exit_status print_program(const request *asked) {
    const kvm_module *module = asked->code.module;
    const kvm_function *function = NULL;
    if (asked->entry) TRY(entry_find(&asked->code, asked->entry, &function));
    if (asked->json)
        printf("{\"format_version\": %u, \"entries\": [", kvm_module_format_version(module));
    else
        printf("format version %u\n", kvm_module_format_version(module));
    if (function) TRY(print_function(function, asked->json));
    for (uint32_t i = 0; !asked->entry && (function = kvm_module_function(module, i)); i++) {
        if (asked->json && i > 0) putchar(',');
        TRY(print_function(function, asked->json));
    }
    if (asked->json) puts("\n]}");
    return EXIT_DONE;
}

exit_status command_info(request *asked) {
    kvm_vm *vm;
    kvm_error error;
    if (kvm_vm_create(NULL, &vm, &error) != KVM_OK) return fail_with(&error);
    exit_status status = program_load(&asked->code, vm);
    if (status == EXIT_DONE) status = print_program(asked);
    kvm_vm_release(vm);
    return status;
}
