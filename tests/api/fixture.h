/* What the API's tests share: a VM, a module of small kernels, and short ways to use them. */
#ifndef TESTS_API_FIXTURE_H
#define TESTS_API_FIXTURE_H

#include "tests/unit/harness.h"

#include <kvmrt/executor.h>
#include <stdatomic.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Each of these kernels takes (k: u32, x: in u32[], y: inout u32[]):
 *   mix      y[i] = 3 y[i] + x[i] + k
 *   stray    reads x[i + k], on line STRAY_LINE, so it traps unless k is 0
 *   endless  never ends if k is 0; not for the mock device */
extern const char kernels[];
enum { STRAY_LINE = 11 };

extern kvm_vm *vm;
extern kvm_module *module;
extern kvm_error error;

/* Everything that the VM has printed. */
extern char *output;
extern size_t output_length;

/* `options` may be NULL; the size, the device and the output callback are filled in. */
void start_with(const kvm_vm_options *options, const char *source);
void start(void);
/* Releases the buffers made below, the module and the VM. */
void stop(void);

/* These expect the call to have been given `&error`. */
#define OK(call) FAILS(call, KVM_OK, "")
#define FAILS(call, status, text) expect_status(call, status, text, __FILE__, __LINE__)
void expect_status(kvm_status got, kvm_status wanted, const char *text, const char *file, int line);

/* Of `length` u32: zeros, or first, first + 1 and so on. stop() releases them. */
kvm_buffer *zeros(uint32_t length);
kvm_buffer *counting(uint32_t length, uint32_t first);
kvm_value whole(kvm_buffer *buffer);
uint32_t element(kvm_buffer *buffer, uint32_t index);

kvm_device *device_named(const char *name);

/* Launches a thread for each element of `y`. A NULL device is the CPU. */
kvm_status submit(kvm_device *device, const char *kernel, uint32_t k, kvm_buffer *x, kvm_buffer *y,
                  kvm_event **event, kvm_error *why);
kvm_event *launch(const char *kernel, uint32_t k, kvm_buffer *x, kvm_buffer *y);

/* Waits for the event, and releases it. */
kvm_status finish(kvm_event *event);

/* Calls a host function that has no results. */
kvm_status call(const char *name, const kvm_value *args, size_t arg_count);

/* Polls until the counter has reached `count`, without calling the VM. */
void await_count(atomic_uint *counter, unsigned count);

/* A suite of one case, whose tests the caller adds. */
TCase *new_case(Suite **suite, const char *name);

#endif
