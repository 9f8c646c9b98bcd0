/* One launch of a kernel, run a slice at a time so that the driver can answer other calls meanwhile. */
#ifndef CUDA_STANDIN_MACHINE_LAUNCH_H
#define CUDA_STANDIN_MACHINE_LAUNCH_H

#include "tests/cuda_standin/ptx/program.h"

typedef struct launch launch;

typedef struct launch_request {
    const kernel *kernel;
    int device;
    uint32_t grid[3], block[3];
    uint32_t dynamic_shared;
    uint8_t *parameters;        /* taken */
    uint64_t instruction_limit; /* over all threads; 0 for none */
} launch_request;

/* The `atom` and `red` instructions that all threads have run so far. */
extern uint64_t atomic_count, instruction_count;

launch *launch_create(const launch_request *request);
/* Runs about `instructions` more, and gives ERROR_NOT_READY if the launch has not ended by then. Any other
 * error comes with a message. */
result launch_run(launch *l, uint64_t instructions, char message[MESSAGE_SIZE]);
void launch_free(launch *l);

#endif
