/* Import and export, against a library that has its own memory and streams. The stand-in runs a stream's work
 * only when something waits for it, so a missing wait gives old values every time. */
#include "exec_cuda/driver/api.h"
#include "tests/api/failing_allocator.h"

#include <uv.h>

enum { LENGTH = 8, BYTES = LENGTH * 4, STREAMS = 2, LEGACY_STREAM = 1 };

static struct {
#define CUDA_FUNCTION(name, symbol, parameters) CUresult(*name) parameters; /* NOLINT */
#include "exec_cuda/driver/functions.def"
#undef CUDA_FUNCTION
} cu;

#define CU(call) ck_assert_uint_eq(cu.call, CUDA_SUCCESS)

static CUstream streams[STREAMS];
static CUdeviceptr theirs;
static kvm_device *gpu;

static void start_library(void) {
    static uv_lib_t driver;
    ck_assert(!uv_dlopen("libcuda.so.1", &driver));
#define CUDA_FUNCTION(name, symbol, parameters) ck_assert(!uv_dlsym(&driver, #symbol, (void **)&cu.name));
#include "exec_cuda/driver/functions.def"
#undef CUDA_FUNCTION
    CUcontext context;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 1));
    CU(cuCtxPushCurrent(context));
    for (size_t i = 0; i < STREAMS; i++) CU(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
    CU(cuMemAlloc(&theirs, BYTES));
    CU(cuMemsetD32Async(theirs, 1, LENGTH, streams[0]));
    CU(cuStreamSynchronize(streams[0]));
}

static void start_both(void) {
    start_library();
    start();
    OK(kvm_device_find_memory(vm, "cuda", theirs + 4, &gpu, &error));
    ck_assert_ptr_eq(gpu, device_named("cuda:1"));
}

static void stop_library(void) {
    CU(cuMemFree(theirs));
    for (size_t i = 0; i < STREAMS; i++) CU(cuStreamDestroy(streams[i]));
    CU(cuCtxPopCurrent(NULL));
    CU(cuDevicePrimaryCtxRelease(1));
}

static uint64_t handle(size_t stream) {
    return (uintptr_t)streams[stream];
}

static uint32_t read_on(size_t stream, CUdeviceptr address) {
    uint32_t value = 0;
    CU(cuMemcpyDtoHAsync(&value, address, sizeof value, streams[stream]));
    return value;
}

static void triple(kvm_device *device, kvm_buffer *y) {
    OK(submit(device, "mix", 0, zeros(LENGTH), y, NULL, &error));
}

START_TEST(work_comes_after_the_stream_that_is_named_and_no_other)
{
    start_both();
    const struct {
        uint64_t writes, named;
        uint32_t expected;
    } cases[] = {{handle(0), handle(0), 15},
                 {LEGACY_STREAM, 0, 15},
                 {handle(0), KVM_EVERY_STREAM, 15},
                 {handle(0), handle(1), 3}};
    CU(cuMemsetD32Async(theirs, 5, LENGTH, (CUstream)(uintptr_t)cases[_i].writes)); /* NOLINT */
    kvm_buffer *y;
    OK(kvm_buffer_import(gpu, theirs, BYTES, cases[_i].named, &y, &error));
    triple(gpu, y);
    kvm_buffer_release(y);
    ck_assert_uint_eq(read_on(1, theirs), cases[_i].expected);
    stop_library();
}
END_TEST

START_TEST(results_from_another_device_come_back_at_the_release)
{
    start_both();
    CU(cuMemsetD32Async(theirs, 5, LENGTH, streams[0]));
    kvm_buffer *y;
    OK(kvm_buffer_import(gpu, theirs + 4, BYTES - 8, handle(0), &y, &error));
    triple(NULL, y);
    triple(device_named("cuda:0"), y);
    kvm_buffer_release(y);
    for (uint32_t i = 0; i < LENGTH; i++)
        ck_assert_uint_eq(read_on(1, theirs + i * sizeof i), i && i < LENGTH - 1 ? 45 : 5);
    stop_library();
}
END_TEST

START_TEST(an_export_comes_after_the_stream_of_the_import)
{
    start_both();
    CU(cuMemsetD32Async(theirs, 5, LENGTH, streams[0]));
    kvm_buffer *y;
    uint64_t address;
    OK(kvm_buffer_import(gpu, theirs, BYTES, handle(0), &y, &error));
    ck_assert_uint_eq(read_on(1, theirs), 1);
    OK(kvm_buffer_export(y, gpu, handle(1), &address, &error));
    ck_assert(address == theirs && read_on(1, theirs) == 5);
    kvm_buffer_release(y);
    stop_library();
}
END_TEST

START_TEST(a_buffer_goes_back_and_forth)
{
    start_both();
    kvm_buffer *y = counting(LENGTH, 1);
    uint64_t address, first = 0;
    for (uint32_t round = 1, expected = 1; round < 5; expected = 3 * round++) {
        OK(kvm_buffer_export(y, gpu, handle(0), &address, &error));
        ck_assert_uint_eq(read_on(0, address), expected);
        ck_assert(round == 1 || address == first);
        first = address;
        CU(cuMemsetD32Async(address, round, LENGTH, streams[0]));
        OK(kvm_buffer_acquire(y, gpu, handle(0), NULL, &error));
        triple(round % 2 ? gpu : NULL, y);
    }
    OK(submit(gpu, "stray", 1, zeros(LENGTH), y, NULL, &error));
    FAILS(kvm_buffer_export(y, gpu, handle(0), &address, &error), KVM_ERROR_TRAP, "out of bounds");
    stop_library();
}
END_TEST

START_TEST(memory_is_not_reused_while_another_stream_writes_it)
{
    start_both();
    kvm_buffer *old, *fresh;
    uint64_t address, reused;
    OK(kvm_buffer_create_on(gpu, 4096, &old, &error));
    OK(kvm_buffer_export(old, gpu, handle(0), &address, &error));
    CU(cuMemsetD32Async(address, 5, LENGTH, streams[0]));
    OK(kvm_buffer_acquire(old, gpu, handle(0), NULL, &error));
    OK(kvm_vm_sync(vm, NULL, &error));
    kvm_buffer_release(old);
    OK(kvm_buffer_create_on(gpu, 4096, &fresh, &error));
    OK(kvm_buffer_export(fresh, gpu, handle(1), &reused, &error));
    ck_assert_uint_eq(read_on(0, reused), 0);
    kvm_buffer_release(fresh);
    stop_library();
}
END_TEST

START_TEST(bad_memory_is_refused)
{
    start_both();
    kvm_buffer *y;
    kvm_device *device;
    FAILS(kvm_device_find_memory(vm, "cuda", 64, &device, &error), KVM_ERROR_ARGUMENT, "no memory at 0x40");
    FAILS(kvm_device_find_memory(vm, "cpu", 64, &device, &error), KVM_ERROR_UNSUPPORTED, "shares no memory");
    FAILS(kvm_buffer_import(gpu, 64, 4, 0, &y, &error), KVM_ERROR_ARGUMENT, "no memory at 0x40");
    FAILS(kvm_buffer_import(gpu, theirs + 4, BYTES, 0, &y, &error), KVM_ERROR_ARGUMENT,
          "ends after 28 bytes");
    FAILS(kvm_buffer_import(gpu, theirs, UINT64_MAX, 0, &y, &error), KVM_ERROR_ARGUMENT, "no memory has");
    FAILS(kvm_buffer_import(device_named("cuda:0"), theirs, 4, 0, &y, &error), KVM_ERROR_ARGUMENT,
          "on cuda:1");
    FAILS(kvm_buffer_import(device_named("cpu"), theirs, 4, 0, &y, &error), KVM_ERROR_UNSUPPORTED,
          "of its own");
    OK(kvm_buffer_import(gpu, theirs + 2, 4, 0, &y, &error));
    FAILS(submit(gpu, "mix", 0, zeros(1), y, NULL, &error), KVM_ERROR_ARGUMENT, "not aligned");
    kvm_buffer_release(y);
    stop_library();
}
END_TEST

static bool import_fails(void) {
    kvm_vm *own = NULL;
    kvm_buffer *y = NULL;
    uint64_t address;
    void *memory;
    bool has_failed =
        kvm_vm_create(&(kvm_vm_options){.size = sizeof(kvm_vm_options), .allocator.resize = resize}, &own,
                      &error) ||
        kvm_device_find_memory(own, "cuda", theirs, &gpu, &error) ||
        kvm_buffer_import(gpu, theirs, BYTES, handle(0), &y, &error) ||
        kvm_buffer_map(y, KVM_INOUT, &memory, &error) || kvm_buffer_unmap(y, &error) ||
        kvm_buffer_export(y, gpu, handle(0), &address, &error) ||
        kvm_buffer_acquire(y, gpu, handle(0), NULL, &error);
    kvm_buffer_release(y);
    kvm_vm_release(own);
    /* A driver that cannot open only makes its devices absent. */
    if (error.status == KVM_ERROR_NO_DEVICE && strstr(error.message, "memory"))
        error.status = KVM_ERROR_MEMORY;
    return has_failed;
}

START_TEST(every_allocation_may_fail)
{
    start_library();
    ck_assert_uint_gt(refuse_each_allocation(import_fails, _i), 10);
    stop_library();
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "sharing");
    tcase_add_loop_test(tests, work_comes_after_the_stream_that_is_named_and_no_other, 0, 4);
    tcase_add_test(tests, results_from_another_device_come_back_at_the_release);
    tcase_add_test(tests, an_export_comes_after_the_stream_of_the_import);
    tcase_add_test(tests, a_buffer_goes_back_and_forth);
    tcase_add_test(tests, memory_is_not_reused_while_another_stream_writes_it);
    tcase_add_test(tests, bad_memory_is_refused);
    tcase_add_loop_test(tests, every_allocation_may_fail, 0, 2);
    return run_suite(suite);
}
