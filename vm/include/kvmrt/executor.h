/* Writing an executor: the table through which the VM runs kernels on one kind of device.
 *
 * The VM checks every argument and limit, orders the work, and moves buffers. An executor translates a
 * verified kernel and runs it, in one of two ways:
 *
 *   plan and run   in host memory, on the VM's own threads, which share a launch's pieces between them
 *   execute        on a device of its own, from a thread that the VM sets aside for each queue
 *
 * Entries are called from any thread, and at the same time unless they say otherwise. None may call
 * <kvmrt/kvm.h>. An entry that fails fills in `error`, which is never NULL. Optional entries may be NULL. */
#ifndef KVMRT_EXECUTOR_H
#define KVMRT_EXECUTOR_H

#include <kvmrt/kvm.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when the structs below grow. The VM accepts any version from 2 up to its own. */
#define KVM_EXECUTOR_VERSION 3

/* A kernel to translate. It stays valid until the kernel is unloaded. */
typedef struct kvm_kernel_source {
    const void *module; /* a verified .kbc file; <kvmrt/reader.h> reads it */
    size_t module_size;
    uint32_t function; /* the kernel's number in it */
    const char *name;
    const void *internal, *settings; /* for the built-in executors */
} kvm_kernel_source;

/* Bytes of a device's memory. */
typedef struct kvm_region {
    void *memory; /* what `allocate` gave; without `allocate`, a host address. NULL if there are no bytes */
    uint64_t offset; /* bytes */
} kvm_region;

typedef struct kvm_kernel_arg {
    kvm_region array;
    uint32_t shape[KVM_MAX_RANK];
    uint64_t bits[KVM_MAX_COMPONENTS]; /* of a scalar or vector, with zeros above; a bool is 0 or 1 */
} kvm_kernel_arg;

/* One launch. It stays valid until its last `run`, or its `execute`, returns. */
typedef struct kvm_job {
    void *kernel;               /* what `load` gave */
    uint32_t threads[3];        /* `gdim`; never 0 */
    uint32_t blocks[3];         /* the last along each axis may be partial */
    const kvm_kernel_arg *args; /* one for each parameter */
    const uint32_t *stop; /* read it atomically, now and then: not 0 means return soon, with any status */
    bool is_alone;        /* for `run`, from version 3: one thread runs all of the plan's pieces */
} kvm_job;

/* How a launch is shared between the VM's threads. */
typedef struct kvm_plan {
    uint64_t pieces;     /* at least 1; they run in any order, and at the same time */
    size_t scratch_size; /* what each `run` needs for itself */
    void *state;         /* handed to `run`; nothing frees it */
    /* Optional, from version 3. It is called once the last `run` has returned, also if the launch has failed
     * or been stopped, which `*job->stop` then shows. The plan has no pieces and no `then` by that time.
     * Unless the launch has stopped, it may be given both, and then runs again. */
    kvm_status (*then)(kvm_job *job, struct kvm_plan *plan, kvm_error *error);
} kvm_plan;

/* Host memory that the VM lends. */
typedef struct kvm_scratch {
    void *bytes; /* aligned to 64; they hold anything */
    size_t size;
    void *handle;
} kvm_scratch;

typedef enum kvm_command_kind {
    KVM_COMMAND_LAUNCH = 0,   /* job */
    KVM_COMMAND_UPLOAD = 1,   /* to, host, size */
    KVM_COMMAND_DOWNLOAD = 2, /* host, from, size */
    KVM_COMMAND_COPY = 3,     /* to, from, size */
    KVM_COMMAND_FILL = 4      /* to, size, and a pattern of `pattern_size` bytes at `host` */
} kvm_command_kind;

typedef struct kvm_command {
    kvm_command_kind kind;
    kvm_job *job;
    kvm_region to, from;
    void *host;
    uint64_t size;
    uint32_t pattern_size;
    bool timed;           /* if set, the executor may fill in the next field */
    uint64_t duration_ns; /* on the device; left at 0, the VM divides the batch's time evenly */
    const uint32_t *stop; /* as a job's, or NULL; since version 3 */
} kvm_command;

/* Names an entry of the cache: translated code, a driver's pipeline data or image, a probe's result. The VM
 * adds the executor's name, and the identity of this build of the library and of the executor's own file. */
typedef struct kvm_cache_key {
    /* Or NULL. Stands for all of the kernel that can shape a translation. An equal kernel of another module
     * has the same key, so an entry must not hold the module's numbers of functions or files. */
    const kvm_kernel_source *kernel;
    /* Whatever else shapes the entry: its kind, the variant, options, device and driver. Zero any padding. */
    const void *bytes;
    size_t size;
} kvm_cache_key;

/* What the VM does for an executor. It stays valid until `close`. */
typedef struct kvm_services kvm_services;
struct kvm_services {
    uint32_t version;
    uint32_t cpu_threads;
    kvm_allocator allocator;

    /* One whole line of `print`, line break included. A thread's lines must come in program order; the VM
     * sorts the threads and applies the limit. */
    void (*print)(kvm_job *job, const uint32_t gid[3], const char *line, size_t length);
    /* Counts lines that the executor had no room for. */
    void (*drop_lines)(kvm_job *job, uint64_t count);
    /* Puts a translation, which has just ended, on the timeline. */
    void (*translated)(const kvm_services *services, const char *device, const kvm_kernel_source *source,
                       uint64_t duration_ns, bool cache_hit);
    /* From `execute`: the job is running, and this share of its blocks, 0 to 1, is done. Cheap. */
    void (*progress)(kvm_job *job, double share);

    /* On a hit, gives a copy of the entry, aligned for any scalar, to be freed through `allocator`. */
    bool (*cache_find)(const kvm_services *services, const kvm_cache_key *key, void **value, size_t *size);
    /* Adds or replaces an entry. Neither can fail: a cache that does not work only misses. */
    void (*cache_store)(const kvm_services *services, const kvm_cache_key *key, const void *value,
                        size_t size);

    /* From version 3: at least `size` bytes for the length of a launch. They count toward the VM's memory
     * limit, and are kept for later launches when they are returned. */
    kvm_status (*take_scratch)(const kvm_services *services, size_t size, kvm_scratch *scratch,
                               kvm_error *error);
    void (*return_scratch)(const kvm_scratch *scratch);
    /* The bytes that arrays leave for scratch under that limit; UINT64_MAX without one. */
    uint64_t (*scratch_room)(const kvm_services *services);

    /* From version 3, and from `run` or `execute`: a line for the VM's `on_notice`. */
    void (*notice)(const kvm_services *services, const char *text);
};

/* How an executor shares its memory with other code in the process. kvm.h says what addresses and streams
 * are. Such an executor also gets fills of no bytes. */
typedef struct kvm_sharing {
    /* The index of the device whose memory is at `address`. */
    kvm_status (*locate)(void *self, uint64_t address, uint32_t *index, kvm_error *error);
    /* As `allocate`, for memory that exists, and has any alignment. `free` then frees only the handle. */
    kvm_status (*import_memory)(void *device, uint64_t address, uint64_t size, void **memory,
                                kvm_error *error);
    uint64_t (*address_of)(void *device, void *memory);
    /* Commands from now on come after all that is in `stream`. */
    kvm_status (*follow_stream)(void *device, uint64_t stream, kvm_error *error);
    /* What is put into `stream` from now on comes after all that `follow_stream` has been told of. */
    kvm_status (*lead_stream)(void *device, uint64_t stream, kvm_error *error);
} kvm_sharing;

typedef struct kvm_executor {
    uint32_t version; /* KVM_EXECUTOR_VERSION */
    const char *name; /* its devices are "name", or "name:0", "name:1" and so on */
    bool finds_gpus;  /* whether "auto" should open it */

    /* Loads the driver, and counts its devices. KVM_ERROR_NO_DEVICE says why there are none. */
    kvm_status (*open)(const kvm_services *services, void **self, uint32_t *device_count, kvm_error *error);
    void (*close)(void *self);
    /* Fills in a zeroed `info`. The VM names the device if `name` is left empty. */
    void (*describe)(void *self, uint32_t index, kvm_device_info *info);

    /* `queues` starts at 1: how many calls of `execute` the device takes at once. */
    kvm_status (*open_device)(void *self, uint32_t index, void **device, uint32_t *queues, kvm_error *error);
    void (*close_device)(void *device); /* optional; comes after every unload and free */

    /* Called once for each kernel and device, before its first launch. */
    kvm_status (*load)(void *device, const kvm_kernel_source *source, void **kernel, kvm_error *error);
    void (*unload)(void *device, void *kernel);

    /* A trap is KVM_ERROR_TRAP with the error's message, place and thread; the VM adds the rest. */

    /* The first way. `scratch` is aligned to 64 bytes, and holds anything. The float environment is the
     * default one. */
    kvm_status (*plan)(void *device, const kvm_job *job, kvm_plan *plan, kvm_error *error);
    kvm_status (*run)(kvm_job *job, void *state, uint64_t first_piece, uint64_t piece_count, void *scratch,
                      kvm_error *error);

    /* The second way. Runs the commands as if in order, and returns when they have ended. At the first that
     * fails it returns that status with `*done` as its index; those after it must have had no effect. */
    kvm_status (*execute)(void *device, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *error);
    /* Optional, with `execute`: memory of the device's own, aligned to 16 bytes. `size` is never 0. */
    kvm_status (*allocate)(void *device, uint64_t size, void **memory, kvm_error *error);
    void (*free)(void *device, void *memory);

    /* Optional, both or neither: writes a kernel's translation for kvm_emit, with no `open`, device or
     * driver. `variant` is what follows a colon in the caller's target ("sm_90" of "ptx:sm_90"), else empty;
     * an unknown one is KVM_ERROR_ARGUMENT. If `writer` returns false, give up with any status. */
    const char *target; /* "cpu", "ptx", "spirv" */
    kvm_status (*emit)(const kvm_services *services, const kvm_kernel_source *source, const char *variant,
                       kvm_writer writer, void *user, kvm_error *error);

    /* Optional, with `finds_gpus`: a quick look before `open`. If it says no, "auto" passes the executor by.
     */
    bool (*may_find_gpus)(void);

    /* Optional; asked after `execute` has failed. True means that the device and the contents
     * of its memory are gone. It then gets no more commands, and `open_device` may be called for its index
     * again, while its kernels and memory have yet to be unloaded and freed. */
    bool (*is_lost)(void *device);

    const kvm_sharing *sharing; /* optional, with `allocate`, from version 3 */
} kvm_executor;

/* Adds an executor, whose table must outlive the VM.
 * KVM_ERROR_VERSION: it is newer than the library. KVM_ERROR_ARGUMENT: its name is taken, or an entry is
 * missing. */
KVM_API kvm_status kvm_executor_register(kvm_vm *vm, const kvm_executor *executor, kvm_error *error);

/* A shared library in a folder of $KVM_EXECUTOR_PATH defines this. */
KVM_API const kvm_executor *kvm_executor_entry(void);

#ifdef __cplusplus
}
#endif

#endif
