/* The example executor under a test's control. */
#include "tests/api/mock.h"

#include <stdio.h>
#include <uv.h>

mock_state mock;

static kvm_status refuse(kvm_error *why, kvm_status status, const char *message) {
    *why = (kvm_error){.status = status};
    snprintf(why->message, sizeof why->message, "%s", message);
    return status;
}

static kvm_status open_driver(const kvm_services *services, void **self, uint32_t *count, kvm_error *why) {
    kvm_status status = kvm_executor_entry()->open(services, self, count, why);
    *count = 2;
    return status;
}

static void describe(void *self, uint32_t index, kvm_device_info *info) {
    kvm_executor_entry()->describe(self, index, info);
    info->kind = mock.kind;
}

static kvm_status open_device(void *self, uint32_t index, void **device, uint32_t *queues, kvm_error *why) {
    kvm_status status = kvm_executor_entry()->open_device(self, index, device, queues, why);
    *queues = index + 1;
    return status;
}

static kvm_status execute(void *device, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *why) {
    mock.batches++;
    while (mock.holds) uv_sleep(1);
    for (*done = 0; *done < count; ++*done) {
        kvm_command *command = commands[*done];
        mock.commands[command->kind]++;
        if (command->kind == KVM_COMMAND_UPLOAD || command->kind == KVM_COMMAND_DOWNLOAD)
            mock.moved_bytes += command->size;
        if (command->kind == KVM_COMMAND_DOWNLOAD && mock.fails_downloads)
            return refuse(why, KVM_ERROR_DEVICE, "the download failed");
        size_t one;
        kvm_status status = kvm_executor_entry()->execute(device, queue, &command, 1, &one, why);
        if (status) return status;
    }
    return KVM_OK;
}

/* New memory holds rubbish, as a real device's may. */
static kvm_status allocate(void *device, uint64_t size, void **memory, kvm_error *why) {
    if (mock.allocation_limit && mock.allocations >= mock.allocation_limit)
        return refuse(why, KVM_ERROR_MEMORY, "the mock is full");
    kvm_status status = kvm_executor_entry()->allocate(device, size, memory, why);
    if (status) return status;
    memset(*memory, 0xa5, size);
    mock.allocations++;
    return KVM_OK;
}

static void free_memory(void *device, void *memory) {
    mock.allocations--;
    kvm_executor_entry()->free(device, memory);
}

const kvm_executor *mock_executor(void) {
    static kvm_executor table;
    mock = (mock_state){.kind = KVM_DEVICE_OTHER};
    table = *kvm_executor_entry();
    table.name = "mock";
    table.finds_gpus = true;
    table.open = open_driver;
    table.describe = describe;
    table.open_device = open_device;
    table.execute = execute;
    table.allocate = allocate;
    table.free = free_memory;
    return &table;
}
