/* kvm cache info, and kvm cache clear. */
#include "tools/kvm/command.h"
#include "tools/kvm/show.h"

#include <inttypes.h>
#include <string.h>

static void print_text(const kvm_cache_info *info) {
    printf("folder:  %s\nentries: %" PRIu64 "\nsize:    ", *info->folder ? info->folder : "none",
           info->entries);
    show_size(stdout, info->bytes, " of at most ");
    show_size(stdout, info->max_bytes, "\n");
    if (*info->problem) printf("nothing is kept: %s\n", info->problem);
}

static void print_json(const kvm_cache_info *info) {
    fputs("{\"folder\": ", stdout);
    show_json_string(stdout, info->folder);
    printf(", \"entries\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"max_bytes\": %" PRIu64, info->entries,
           info->bytes, info->max_bytes);
    if (*info->problem) {
        fputs(", \"problem\": ", stdout);
        show_json_string(stdout, info->problem);
    }
    puts("}");
}

static kvm_status describe(kvm_vm *vm, bool json, kvm_error *error) {
    kvm_cache_info info = {.size = sizeof info};
    kvm_status status = kvm_cache_describe(vm, &info, error);
    if (status == KVM_OK) (json ? print_json : print_text)(&info);
    return status;
}

exit_status command_cache(request *asked) {
    const char *action = asked->action;
    if (!action) return FAIL(EXIT_BAD_INPUT, "'kvm cache' needs info or clear");
    bool clears = strcmp(action, "clear") == 0;
    if (!clears && strcmp(action, "info") != 0)
        return FAIL(EXIT_BAD_INPUT, "'kvm cache' takes info or clear, not '%s'", action);
    if (clears && asked->json) return FAIL(EXIT_BAD_INPUT, "'kvm cache clear' does not take --json");
    kvm_vm *vm;
    kvm_error error;
    if (kvm_vm_create(NULL, &vm, &error) != KVM_OK) return fail_with(&error);
    kvm_status status = clears ? kvm_cache_clear(vm, &error) : describe(vm, asked->json, &error);
    kvm_vm_release(vm);
    if (status == KVM_OK) return EXIT_DONE;
    say_library_error(&error, NULL);
    return EXIT_FAILED;
}
