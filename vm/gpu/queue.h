/* The one loop that runs the VM's commands on a GPU, and the table of driver calls that it needs.
 *
 * A batch runs in *rounds*. Some dispatches and transfers, its *flights*, go out together; then the queue
 * waits for them and reads the status words. bytecode/gpu/dispatch.h says what a dispatch promises, and
 * pacing.h how large a round is. One thread at a time uses a queue. */
#ifndef VM_GPU_QUEUE_H
#define VM_GPU_QUEUE_H

#include "vm/gpu/pacing.h"

#include <kvmrt/executor.h>

enum { GPU_MAX_QUEUES = 2 };

/* What the executor's `load` gives starts with this. */
typedef struct gpu_kernel {
    const bc_module *module;
    const bc_function *function;
    const bc_gpu_interface *first; /* of BC_GPU_FIRST_VARIANT */
} gpu_kernel;

/* A compiled variant starts with this. */
typedef struct gpu_program {
    const bc_gpu_interface *interface;
    gpu_gauge gauges[GPU_MAX_QUEUES][GPU_GAUGES];

    /* Of a general variant. */
    bc_specialiser specialiser;
    _Atomic uint64_t ns;            /* that its dispatches have taken */
    _Atomic bool cannot_specialise; /* compiling for some constants has failed */
} gpu_program;

/* `program` is all zeros. */
void gpu_start_program(gpu_program *program, const bc_gpu_interface *interface, const gpu_traits *traits);

typedef struct gpu_launch {
    kvm_job *job;
    bc_argument args[BC_MAX_TRANSFORMED_PARAMS];
    bc_gpu_launch described; /* those arguments, with the function and the threads */
    bc_gpu_variant variant;
    gpu_program *program; /* NULL until it is compiled */
    gpu_program *general; /* if it is specialised */
    gpu_load load;        /* its interface and gauge come with the program */
} gpu_launch;

/* Its ticket is its place in the round, from 1. */
typedef struct gpu_flight {
    kvm_command *command;
    uint64_t ns; /* on the device; `wait` sets it if the command is timed, and the device has timestamps */

    size_t index;  /* in the batch */
    gpu_load load; /* this and the rest are zeros for a transfer */
    gpu_program *program;
    const bc_constants *constants;
    bc_gpu_slice slice;
    uint32_t fuel;
    bool resumes;
} gpu_flight;

/* Host memory that BC_GPU_POLLED kernels reach as they run. */
typedef struct gpu_signals {
    uint32_t stops[GPU_MAX_FLIGHTS];
    uint32_t running;
} gpu_signals;

typedef struct gpu_queue gpu_queue;

/* An executor's own queue starts with a gpu_queue. `compile`, `allocate` and `free` come between rounds. */
typedef struct gpu_driver {
    uint64_t (*now)(gpu_queue *queue); /* in nanoseconds */

    /* `memory` is as in a kvm_region. */
    kvm_status (*allocate)(gpu_queue *queue, uint64_t size, void **memory, kvm_error *error);
    void (*free)(gpu_queue *queue, void *memory);
    uint64_t (*address)(const void *memory);

    /* NULL until `compile` has succeeded. */
    gpu_program *(*find)(gpu_kernel *kernel, bc_gpu_variant variant);
    kvm_status (*compile)(gpu_queue *queue, gpu_kernel *kernel, bc_gpu_variant variant, kvm_error *error);

    /* Each sends flights[flight_count], to run as if behind those before it. A download has ended on return.
     * No transfer follows a dispatch that may halt. `dispatch` adds the tables, and writes the arguments. */
    kvm_status (*dispatch)(gpu_queue *queue, const gpu_launch *launch, bc_gpu_dispatch *dispatch,
                           kvm_error *error);
    kvm_status (*transfer)(gpu_queue *queue, const kvm_command *command, kvm_error *error);

    /* Waits for all that has been sent, also after one of those two has failed. Then it reads the queue's
     * `status` into `words`, unless that is NULL. If it fails, either no flight has had an effect or the
     * device is lost. A device that polls calls gpu_queue_watch meanwhile. */
    kvm_status (*wait)(gpu_queue *queue, uint32_t *words, kvm_error *error);

    /* Nobody knows what has run, so all further work must fail. */
    void (*lose)(gpu_queue *queue, kvm_error *error);
} gpu_driver;

typedef struct gpu_buffer {
    void *memory;
    uint64_t size;
    uint64_t wanted; /* more than `size` if memory was short */
} gpu_buffer;

struct gpu_queue {
    /* The executor sets these, and leaves the rest as zeros. */
    const gpu_driver *driver;
    const gpu_traits *traits;
    const kvm_services *services;
    uint32_t number;      /* below GPU_MAX_QUEUES */
    gpu_signals *signals; /* only if the device polls */
    uint64_t signals_address;

    gpu_buffer status, lines, saved; /* as in bc_gpu_dispatch; each is allocated when it is first needed */
    bool is_status_zero, are_lines_empty;

    gpu_flight flights[GPU_MAX_FLIGHTS];
    uint32_t flight_count;
    bool may_halt;   /* some flight may */
    uint32_t window; /* not 0: the most flights in a round, since a halt has wasted some */
};

/* The executor's `execute`. */
kvm_status gpu_execute(gpu_queue *queue, kvm_command *const *commands, size_t count, size_t *done,
                       kvm_error *error);

/* Passes on requests to stop, or stops every flight, and reports which one is running. */
void gpu_queue_watch(const gpu_queue *queue, bool stops_all);

/* Frees its buffers. */
void gpu_queue_close(gpu_queue *queue);

/* Reads KVM_FUEL and KVM_SPECIALISE_AFTER. */
kvm_status gpu_read_settings(gpu_settings *settings, kvm_error *error);

#endif
