/* The example executor, wrapped so that a test can watch it, hold it up and make it fail. Its two devices are
 * "mock:0", with one queue, and "mock:1", with two. */
#ifndef TESTS_API_MOCK_H
#define TESTS_API_MOCK_H

#include "tests/api/fixture.h"

typedef struct mock_state {
    atomic_uint commands[KVM_COMMAND_FILL + 1]; /* those handed over, by kind */
    atomic_uint batches, allocations;
    atomic_ulong moved_bytes;     /* by uploads and downloads */
    atomic_bool holds;            /* `execute` waits while this is set */
    atomic_bool fails_downloads;  /* with KVM_ERROR_DEVICE */
    atomic_uint allocation_limit; /* the most that live at once; 0: any number */
    kvm_device_kind kind;
} mock_state;

extern mock_state mock;

/* Starts the state afresh, and gives the table. */
const kvm_executor *mock_executor(void);

#endif
