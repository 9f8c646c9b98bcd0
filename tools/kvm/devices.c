/* kvm devices: every device, and why an executor has none, as text or JSON. */
#include "tools/kvm/command.h"
#include "tools/kvm/show.h"

#include <inttypes.h>

static const char *kind_name(kvm_device_kind kind) {
    switch (kind) {
    case KVM_DEVICE_CPU: return "cpu";
    case KVM_DEVICE_GPU: return "gpu";
    case KVM_DEVICE_SOFTWARE: return "software";
    case KVM_DEVICE_OTHER: break;
    }
    return "other";
}

static void print_device(const kvm_device_info *info) {
    if (info->absent[0]) {
        printf("%-11s absent: %s\n", info->name, info->absent);
        return;
    }
    printf("%-11s %s\n%12s", info->name, info->description, "");
    show_size(stdout, info->memory_bytes, " of memory; arrays up to ");
    show_size(stdout, info->max_array_bytes, "; ");
    printf("blocks up to %u threads and ", info->max_block_threads);
    show_size(stdout, info->max_shared_bytes, " shared\n");
    if (info->features) {
        printf("%12shas ", "");
        show_features(stdout, info->features, "");
        putchar('\n');
    }
    if (info->flushes_f32_subnormals) printf("%12sflushes f32 subnormals\n", "");
    if (info->flushes_f64_subnormals) printf("%12sflushes f64 subnormals\n", "");
}

static void print_json_device(const kvm_device_info *info) {
    fputs("\n  {\"name\": ", stdout);
    show_json_string(stdout, info->name);
    if (info->absent[0]) {
        fputs(", \"available\": false, \"reason\": ", stdout);
        show_json_string(stdout, info->absent);
        putchar('}');
        return;
    }
    printf(", \"available\": true, \"kind\": \"%s\", \"description\": ", kind_name(info->kind));
    show_json_string(stdout, info->description);
    fputs(", \"features\": [", stdout);
    show_features(stdout, info->features, "\"");
    printf("], \"memory_bytes\": %" PRIu64 ", \"max_array_bytes\": %" PRIu64 ", \"max_block_threads\": %u, "
           "\"max_shared_bytes\": %u, \"flushes_f32_subnormals\": %s, \"flushes_f64_subnormals\": %s}",
           info->memory_bytes, info->max_array_bytes, info->max_block_threads, info->max_shared_bytes,
           show_bool(info->flushes_f32_subnormals), show_bool(info->flushes_f64_subnormals));
}

exit_status command_devices(request *asked) {
    kvm_vm *vm;
    kvm_error error;
    if (kvm_vm_create(NULL, &vm, &error) != KVM_OK) return fail_with(&error);
    if (asked->json) fputs("{\"devices\": [", stdout);
    kvm_device_info info = {.size = sizeof info};
    for (uint32_t i = 0; kvm_device_list(vm, i, &info, &error) == KVM_OK; i++) {
        if (asked->json && i > 0) putchar(',');
        (asked->json ? print_json_device : print_device)(&info);
    }
    if (asked->json) puts("\n]}");
    kvm_vm_release(vm);
    return error.status == KVM_ERROR_NO_DEVICE ? EXIT_DONE : fail_with(&error);
}
