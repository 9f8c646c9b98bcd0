/* The device "flawed": the example executor, which here also uses the cache and emits the target "names".
 * $FLAW makes each launch go wrong: `bit` changes the last array's second word, `silent`
 * hides a trap, and `thread` names the next thread in one. With `anything` it takes every kernel, and runs
 * none. */
#include <kvmrt/executor.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const kvm_executor *sound_executor_entry(void);

static bool has_flaw(const char *name) {
    const char *flaw = getenv("FLAW");
    return flaw && strcmp(flaw, name) == 0;
}

/* The entry is many copies of the kernel's name, so a hit shows whether it is the right one, and whole. */
static kvm_status load(void *device, const kvm_kernel_source *source, void **kernel, kvm_error *error) {
    const kvm_services *services = device;
    char code[50000];
    for (size_t i = 0; i < sizeof code; i++) code[i] = source->name[i % strlen(source->name)];
    kvm_cache_key key = {.kernel = source};
    void *found;
    size_t size;
    bool hit = services->cache_find(services, &key, &found, &size);
    if (hit && (size != sizeof code || memcmp(found, code, size) != 0)) abort();
    if (hit)
        services->allocator.resize(services->allocator.user, found, 0);
    else
        services->cache_store(services, &key, code, sizeof code);
    services->translated(services, "flawed", source, 0, hit);
    *kernel = NULL;
    return has_flaw("anything") ? KVM_OK : sound_executor_entry()->load(device, source, kernel, error);
}

static void unload(void *device, void *kernel) {
    if (kernel) sound_executor_entry()->unload(device, kernel);
}

static kvm_status launch(void *device, kvm_command *command, kvm_error *error) {
    enum { LAST_PARAM = 2 };
    size_t done;
    if (has_flaw("anything")) return KVM_OK;
    kvm_status status = sound_executor_entry()->execute(device, 0, &command, 1, &done, error);
    if (has_flaw("bit")) ((uint32_t *)command->job->args[LAST_PARAM].array.memory)[1] ^= 1;
    if (has_flaw("thread")) error->thread[0]++;
    return has_flaw("silent") ? KVM_OK : status;
}

static kvm_status execute(void *device, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *error) {
    for (*done = 0; *done < count; ++*done) {
        size_t one;
        kvm_command *command = commands[*done];
        kvm_status status = command->kind == KVM_COMMAND_LAUNCH
                                ? launch(device, command, error)
                                : sound_executor_entry()->execute(device, queue, &command, 1, &one, error);
        if (status) return status;
    }
    return KVM_OK;
}

static kvm_status emit(const kvm_services *services, const kvm_kernel_source *source, const char *variant,
                       kvm_writer writer, void *user, kvm_error *error) {
    (void)services;
    writer(user, source->name, strlen(source->name) + (strcmp(variant, "binary") == 0));
    if (!*variant || strcmp(variant, "binary") == 0) return KVM_OK;
    snprintf(error->message, sizeof error->message, "there is no variant '%s'", variant);
    return KVM_ERROR_ARGUMENT;
}

const kvm_executor *kvm_executor_entry(void) {
    static kvm_executor table;
    table = *sound_executor_entry();
    table.name = "flawed";
    table.load = load;
    table.unload = unload;
    table.execute = execute;
    table.target = "names";
    table.emit = emit;
    return &table;
}
