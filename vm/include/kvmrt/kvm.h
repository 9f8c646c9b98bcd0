/* kvmrt: a virtual machine for compute kernels. This header is the manual of its C API.
 *
 * Errors. A call that can fail returns a status and, if that is an error and `error` is not NULL, fills it
 * in. A call that fails has queued nothing, and sets the handles that it would give to NULL. A null handle
 * or a bad argument is KVM_ERROR_ARGUMENT, and any call may give KVM_ERROR_MEMORY. The library never exits,
 * aborts, prints or installs a signal handler.
 *
 * Ownership. Pointers are borrowed for the call unless it says otherwise. Release each VM, module, buffer
 * and event once, in any order and at any time: work in flight keeps alive what it needs. Releasing NULL
 * does nothing. Devices belong to their VM, and functions to their module.
 *
 * Threads. Every call is safe from any thread. Callbacks run on any thread, and may submit, poll, cancel and
 * release; a call that would wait gives KVM_ERROR_STATE there. So does any call in a forked child.
 *
 * Order. Submissions return at once, unless the queue is full. The results are as if they ran one by one in
 * the order of submission, while work that shares no written buffer overlaps. Each can give an event through
 * its `event` argument, which may be NULL.
 *
 * Failure. Work that fails or is cancelled marks the buffers that it could write. Whatever uses a marked
 * buffer fails with the same error, and marks its own; a fill, copy or upload of a whole buffer clears the
 * mark, but not one inside a host function, whose arguments are all used. Other work goes on. An error that
 * nothing else has collected is given by the next kvm_vm_sync.
 *
 * Structs that start with `size` grow in later releases: zero one, and set `size` to its sizeof.
 * A NULL options pointer means all defaults. */
#ifndef KVMRT_KVM_H
#define KVMRT_KVM_H

#include <kvmrt/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kvm_vm kvm_vm;
typedef struct kvm_device kvm_device;
typedef struct kvm_module kvm_module;
typedef struct kvm_function kvm_function;
typedef struct kvm_buffer kvm_buffer;
typedef struct kvm_event kvm_event;

/* Receives bytes, in one call or several, on the calling thread. Returning false ends the call that is
 * writing with KVM_ERROR_FILE. */
typedef bool (*kvm_writer)(void *user, const void *bytes, size_t size);

/* ---- Names and text ---- */

/* "major.minor.patch" */
KVM_API const char *kvm_version(void);
KVM_API const char *kvm_status_name(kvm_status status);

/* These write as snprintf does, and return the whole length. */

/* "f32x3[,]" */
KVM_API size_t kvm_format_type(char *out, size_t size, kvm_type type);
/* One scalar in memory, of any type, as `print "{}"` shows it once loaded. */
KVM_API size_t kvm_format_scalar(char *out, size_t size, kvm_scalar type, const void *scalar);
/* "file:line:column: error: message", then lines for the thread, the launch and the hint. */
KVM_API size_t kvm_format_error(char *out, size_t size, const kvm_error *error);

/* Reads a literal of the language into one scalar in memory, of any type, rounding once. */
KVM_API kvm_status kvm_parse_scalar(const char *text, kvm_scalar type, void *scalar, kvm_error *error);

/* Bytes in memory; 0 for an unknown type. */
KVM_API size_t kvm_scalar_size(kvm_scalar type);

/* ---- The VM ---- */

typedef enum kvm_span_kind {
    KVM_SPAN_TRANSLATE = 0,
    KVM_SPAN_LAUNCH = 1,
    KVM_SPAN_COPY = 2, /* also uploads, downloads and moves between devices */
    KVM_SPAN_FILL = 3,
    KVM_SPAN_WAIT = 4,
    KVM_SPAN_HOST = 5 /* a host function */
} kvm_span_kind;

/* A finished partition of the timeline. It lives for the callback. */
typedef struct kvm_span {
    kvm_span_kind kind;
    uint32_t track;                 /* spans on one track nest, or do not overlap */
    const char *name;               /* the function, or the kind of copy or wait */
    const char *device;             /* its name; empty for the host */
    uint64_t start_ns, duration_ns; /* counted from the VM's creation */
    uint64_t submission;            /* a kvm_event_id, or 0 */
    uint64_t amount;                /* the threads of a launch; the bytes of a copy or fill */
    bool cache_hit;                 /* a translation that came from the cache */
} kvm_span;

/* What a launch can be checked for. A checked launch runs on the CPU, whatever its device is, and much more
 * slowly. A finding fails it with KVM_ERROR_TRAP, and is the same every time. */
typedef enum kvm_check {
    KVM_CHECK_RACES = 1 << 0, /* two threads' accesses to one element that nothing orders */
    KVM_CHECK_NAN = 1 << 1,   /* a NaN that is stored, or converted to an integer */
    KVM_CHECK_ALL = KVM_CHECK_RACES | KVM_CHECK_NAN
} kvm_check;

typedef struct kvm_vm_options {
    size_t size;
    const char *device;    /* the default device's name; NULL: $KVM_DEVICE, else "auto" */
    uint32_t cpu_threads;  /* the most that run kernels at once, but for one lent to older work that newer
has overtaken; 0: one for each core, within a container's CPU quota */
    uint32_t queue_length; /* unfinished submissions beyond which one waits; 0: 1024 */
    uint64_t max_memory;   /* the most bytes that buffers and launches' scratch hold at once; 0: the machine's
                              memory */
    kvm_allocator allocator; /* copied; all zeros: the C library's */
    /* Whole lines that `print` made, in program order, one call at a time. NULL drops them. */
    void (*on_output)(void *user, const char *text, size_t length);
    /* The timeline, one call at a time. NULL measures nothing. */
    void (*on_span)(void *user, const kvm_span *span);
    void *user;
    /* The cache's folder. NULL: $KVM_CACHE_DIR, else kvmrt in the XDG cache folder; "": memory alone. */
    const char *cache_dir;
    uint64_t max_cache_bytes; /* in that folder; 0: 512 MiB */
    /* A line about something that is no failure but may surprise. That "auto" passed over a GPU, and why,
     * comes on the thread that chooses the device. That a launch dropped printed lines, or that native code
     * cannot be made, comes on any thread. NULL drops it. */
    void (*on_notice)(void *user, const char *text);
    uint64_t checks; /* kvm_check bits, for every launch */
} kvm_vm_options;

/* Cheap: threads start, and drivers load, only when they are first needed. */
KVM_API kvm_status kvm_vm_create(const kvm_vm_options *options, kvm_vm **vm, kvm_error *error);

/* Outside a callback, first waits for all work; no callback runs afterwards. Cancel first to end sooner.
 * Gives the status of the first error that nothing has collected; kvm_vm_sync beforehand gives all of it. */
KVM_API kvm_status kvm_vm_release(kvm_vm *vm);

/* Ends once everything submitted before it has, with the first error that nothing has collected.
 * Waits if `event` is NULL. */
KVM_API kvm_status kvm_vm_sync(kvm_vm *vm, kvm_event **event, kvm_error *error);

/* For a caller that must not wait long in a submission. Waits until the queue has room, and until the
 * released buffers that queued work keeps alive take at most `held_bytes`. Under `max_memory`, a queued
 * launch with exact sums counts as holding UINT64_MAX, since a new buffer could take the room for its
 * scratch. KVM_PENDING once `timeout_ns` has passed. */
KVM_API kvm_status kvm_vm_wait_for_room(kvm_vm *vm, uint64_t held_bytes, uint64_t timeout_ns,
                                        kvm_error *error);

/* Pauses or resumes `on_span`; a paused timeline costs nothing. A span is given only if it begins and ends
 * while the timeline runs. Outside a callback, a pause waits until all such spans have been given. */
KVM_API void kvm_vm_pause_timeline(kvm_vm *vm, bool is_paused);

/* Cancels everything submitted so far, without waiting. */
KVM_API void kvm_vm_cancel(kvm_vm *vm);

/* ---- The cache of translated kernels ---- */

typedef struct kvm_cache_info {
    size_t size;
    const char *folder; /* lives as long as the VM; empty if there is none */
    char problem[256];  /* empty, or why nothing is kept there */
    uint64_t entries, bytes, max_bytes;
} kvm_cache_info;

KVM_API kvm_status kvm_cache_describe(kvm_vm *vm, kvm_cache_info *info, kvm_error *error);

/* Removes every entry, and no other file. KVM_ERROR_FILE. */
KVM_API kvm_status kvm_cache_clear(kvm_vm *vm, kvm_error *error);

/* ---- Devices ---- */

typedef enum kvm_device_kind {
    KVM_DEVICE_CPU = 0,
    KVM_DEVICE_GPU = 1,
    KVM_DEVICE_SOFTWARE = 2, /* a GPU interface served by the CPU */
    KVM_DEVICE_OTHER = 3
} kvm_device_kind;

typedef struct kvm_device_info {
    size_t size;
    char name[64];         /* what kvm_device_find takes: "cpu", "cuda:0" */
    char description[256]; /* the hardware and its driver */
    char absent[512];      /* empty, or why this executor offers no device */
    kvm_device_kind kind;
    uint32_t features; /* kvm_feature bits */
    uint32_t max_block_threads, max_shared_bytes;
    uint64_t memory_bytes, max_array_bytes;
    bool flushes_f32_subnormals, flushes_f64_subnormals;
} kvm_device_info;

/* Entry `index` of the list of every device, and of every executor that has none. Loads all drivers.
 * Past the last entry: KVM_ERROR_NO_DEVICE. */
KVM_API kvm_status kvm_device_list(kvm_vm *vm, uint32_t index, kvm_device_info *info, kvm_error *error);

/* Opens "cpu", "cpu:native", "cuda:1" and the like; NULL is the VM's default. "auto" is a real GPU that can
 * run `module`, else the CPU; no other name is ever replaced. `module` may be NULL. KVM_ERROR_ARGUMENT: no
 * executor has that name. KVM_ERROR_NO_DEVICE: it is absent. KVM_ERROR_UNSUPPORTED: it cannot run `module`.
 *
 * A device that has been lost fails all its work, and whatever reads a buffer of which it had the only copy,
 * until that is overwritten. Finding it again opens it afresh, as a new handle, if its executor can. Work
 * that names no device does so by itself. */
KVM_API kvm_status kvm_device_find(kvm_vm *vm, const char *name, const kvm_module *module,
                                   kvm_device **device, kvm_error *error);

KVM_API kvm_status kvm_device_describe(const kvm_device *device, kvm_device_info *info, kvm_error *error);

/* ---- Modules ---- */

typedef struct kvm_module_options {
    size_t size;
    const char *name;           /* for a module in memory: its path in messages, and for its includes.
 Source in memory may include files only if this or a folder is given. */
    const char *const *defines; /* "NAME=VALUE": overrides a `const` of the source */
    size_t define_count;
    const char *const *include_dirs; /* searched after the including file's own folder */
    size_t include_dir_count;
    /* Every fault, in source order, on the calling thread. The first is also the call's error. */
    void (*on_diagnostic)(void *user, const kvm_diagnostic *diagnostic);
    void *user;
} kvm_module_options;

/* These verify what they load. A file, or memory, holds either bytecode or source text.
 * KVM_ERROR_FILE, KVM_ERROR_MODULE, KVM_ERROR_VERSION. */
KVM_API kvm_status kvm_module_from_file(kvm_vm *vm, const char *path, const kvm_module_options *options,
                                        kvm_module **module, kvm_error *error);
KVM_API kvm_status kvm_module_from_memory(kvm_vm *vm, const void *bytes, size_t size,
                                          const kvm_module_options *options, kvm_module **module,
                                          kvm_error *error);
KVM_API kvm_status kvm_module_from_source(kvm_vm *vm, const char *text, const kvm_module_options *options,
                                          kvm_module **module, kvm_error *error);
KVM_API void kvm_module_release(kvm_module *module);

typedef enum kvm_module_form {
    KVM_FORM_BYTECODE = 0,
    KVM_FORM_STRIPPED = 1, /* bytecode without the line table */
    KVM_FORM_TEXT = 2      /* source that assembles to the same code */
} kvm_module_form;

KVM_API kvm_status kvm_module_write(const kvm_module *module, kvm_module_form form, kvm_writer writer,
                                    void *user, kvm_error *error);

/* The lowest version of the file format that holds the module. */
KVM_API uint32_t kvm_module_format_version(const kvm_module *module);

/* The path of each source, the main one first; NULL past the last. A .kbc file only names them, so they may
 * be elsewhere by now, and a stripped one has none. The text lives as long as the module. */
KVM_API const char *kvm_module_file(const kvm_module *module, uint32_t index);

/* A kernel or host function, by name or in the module's order; NULL if there is none. */
KVM_API const kvm_function *kvm_module_find(const kvm_module *module, const char *name);
KVM_API const kvm_function *kvm_module_function(const kvm_module *module, uint32_t index);

/* Writes a kernel's translation for "cpu", "ptx" or "spirv", which needs no device or driver. A variant may
 * follow a colon, as in "ptx:sm_90", "cpu:llvm" or "spirv:after=PASS". KVM_ERROR_UNSUPPORTED: this build
 * lacks the target, or that cannot hold the kernel. */
KVM_API kvm_status kvm_emit(const kvm_function *kernel, const char *target, kvm_writer writer, void *user,
                            kvm_error *error);

/* ---- Values ---- */

/* Part of a buffer, seen as a row-major array. */
typedef struct kvm_view {
    kvm_buffer *buffer;
    uint64_t offset; /* bytes; a multiple of the scalar's size */
    uint32_t shape[KVM_MAX_RANK];
    bool has_strides;              /* if not, it is contiguous and `strides` must be zeros */
    int64_t strides[KVM_MAX_RANK]; /* bytes; only those of a contiguous array are accepted yet */
} kvm_view;

/* An argument or a result: an array if `type.rank` is not 0. An argument's `type.access` is ignored. */
typedef struct kvm_value {
    kvm_type type;
    union {
        kvm_view array;
        bool boolean[KVM_MAX_COMPONENTS];
        int32_t i32[KVM_MAX_COMPONENTS];
        uint32_t u32[KVM_MAX_COMPONENTS];
        int64_t i64[KVM_MAX_COMPONENTS];
        uint64_t u64[KVM_MAX_COMPONENTS];
        float f32[KVM_MAX_COMPONENTS];
        double f64[KVM_MAX_COMPONENTS];
    } as;
} kvm_value;

KVM_API kvm_value kvm_bool(bool value);
KVM_API kvm_value kvm_i32(int32_t value);
KVM_API kvm_value kvm_u32(uint32_t value);
KVM_API kvm_value kvm_i64(int64_t value);
KVM_API kvm_value kvm_u64(uint64_t value);
KVM_API kvm_value kvm_f32(float value);
KVM_API kvm_value kvm_f64(double value);
/* The first `length` scalars of a buffer. Set the fields for any other view. */
KVM_API kvm_value kvm_array(kvm_buffer *buffer, kvm_scalar type, uint32_t length);

/* ---- Reflection ---- */

/* Pointers in these live as long as the module. */
typedef struct kvm_function_info {
    size_t size;
    const char *name;
    kvm_function_kind kind;
    uint32_t param_count, result_count;
    /* For a kernel: */
    uint32_t block[3];
    uint32_t shared_bytes, local_bytes;
    uint32_t features; /* kvm_feature bits */
    bool needs_whole_blocks, fast;
    uint32_t sum_count; /* see kvm_function_sum */
} kvm_function_info;

typedef struct kvm_param_info {
    size_t size;
    const char *name; /* empty for a result that has none */
    kvm_type type;
    const kvm_value *default_value; /* or NULL */
    const kvm_binding *binding;     /* NULL unless it is a shader's, or a block that is passed to one */
    /* 0 unless it is a matrix, or an array of them. An array's components are then rows * columns. A matrix
     * itself is a vector for each row: this one is the first, and the next `rows - 1` are the others. */
    uint32_t rows;
} kvm_param_info;

/* An array of floats that a kernel adds to with `atomic.add`, or of which an atomic takes the old value. */
typedef struct kvm_sum_info {
    size_t size;
    const char *array;
    uint32_t param;     /* its number; UINT32_MAX for a shared array */
    bool is_exact;      /* each element ends the launch as its exact sum, rounded once */
    const char *reason; /* else why the result can depend on the order of the atomics; empty if it is exact */
    kvm_place at;       /* the line that gives that reason; of an exact sum, its first term */
} kvm_sum_info;

KVM_API kvm_status kvm_function_describe(const kvm_function *function, kvm_function_info *info,
                                         kvm_error *error);
KVM_API kvm_status kvm_function_param(const kvm_function *function, uint32_t index, kvm_param_info *info,
                                      kvm_error *error);
KVM_API kvm_status kvm_function_result(const kvm_function *function, uint32_t index, kvm_param_info *info,
                                       kvm_error *error);

/* The parameters come first, in order, and then at most 64 shared arrays. */
KVM_API kvm_status kvm_function_sum(const kvm_function *function, uint32_t index, kvm_sum_info *info,
                                    kvm_error *error);

/* ---- Buffers ---- */

/* Bytes that start as zeros. A buffer belongs to no device, and moves to whichever needs it. */
KVM_API kvm_status kvm_buffer_create(kvm_vm *vm, uint64_t size, kvm_buffer **buffer, kvm_error *error);

/* The same, for bytes that start on a device: uploads, fills and copies go straight there. If the device has
 * memory of its own, the buffer takes none of the host's until it is mapped or used elsewhere. */
KVM_API kvm_status kvm_buffer_create_on(kvm_device *device, uint64_t size, kvm_buffer **buffer,
                                        kvm_error *error);

/* The caller's own memory, which the CPU uses without a copy. Touch it only between map and unmap, or after
 * the release. It must not overlap another buffer's. */
KVM_API kvm_status kvm_buffer_wrap(kvm_vm *vm, void *memory, uint64_t size, kvm_buffer **buffer,
                                   kvm_error *error);

/* For wrapped or imported memory, outside a callback, waits for the work on it and leaves the results there.
 * If that work or the download of its results fails, the next kvm_vm_sync gives the error; a map first gives
 * it at once. */
KVM_API void kvm_buffer_release(kvm_buffer *buffer);

KVM_API uint64_t kvm_buffer_size(const kvm_buffer *buffer);

/* Waits for the buffer's work, and gives its bytes, or its mark's error. Until the unmap, a submission that
 * conflicts with `access` gives KVM_ERROR_STATE. KVM_OUT promises to write every byte, and clears the mark.
 */
KVM_API kvm_status kvm_buffer_map(kvm_buffer *buffer, kvm_access access, void **memory, kvm_error *error);
KVM_API kvm_status kvm_buffer_unmap(kvm_buffer *buffer, kvm_error *error);

/* These two wait if `event` is NULL. Otherwise the memory is borrowed until the event ends. */
KVM_API kvm_status kvm_buffer_upload(kvm_buffer *buffer, uint64_t offset, const void *from, uint64_t size,
                                     kvm_event **event, kvm_error *error);
KVM_API kvm_status kvm_buffer_download(kvm_buffer *buffer, uint64_t offset, void *to, uint64_t size,
                                       kvm_event **event, kvm_error *error);

/* The two ranges must not overlap. */
KVM_API kvm_status kvm_buffer_copy(kvm_buffer *to, uint64_t to_offset, kvm_buffer *from, uint64_t from_offset,
                                   uint64_t size, kvm_event **event, kvm_error *error);

/* Repeats a pattern of 1 to 32 bytes, which is copied. `size` is a multiple of `pattern_size`. */
KVM_API kvm_status kvm_buffer_fill(kvm_buffer *buffer, uint64_t offset, uint64_t size, const void *pattern,
                                   size_t pattern_size, kvm_event **event, kvm_error *error);

/* ---- Sharing a GPU's memory ----
 *
 * On CUDA an address is a CUdeviceptr of the device's primary context, and a stream is a CUstream or a
 * cudaStream_t; 0 is the legacy default stream. A device whose executor cannot share its memory gives
 * KVM_ERROR_UNSUPPORTED. Import and acquire pass the memory to the VM. Export, and the release of an imported
 * buffer, pass it to the caller. Neither side may touch it while the other has it. */

/* For work whose stream is unknown. The call then waits for all that has been queued on the device. */
#define KVM_EVERY_STREAM UINT64_MAX

/* Opens the device whose memory is at `address`, among those of an executor such as "cuda". */
KVM_API kvm_status kvm_device_find_memory(kvm_vm *vm, const char *executor, uint64_t address,
                                          kvm_device **device, kvm_error *error);

/* The caller's own memory on a device, which that uses without a copy. Work on the buffer comes after all
 * that is in `stream` now, which the call does not wait for. It must not overlap another buffer's. */
KVM_API kvm_status kvm_buffer_import(kvm_device *device, uint64_t address, uint64_t size, uint64_t stream,
                                     kvm_buffer **buffer, kvm_error *error);

/* Waits for the buffer's work, brings it to `device` and gives its address there, or its mark's error. What
 * is put into `stream` from now on may read and write it. The address stays the same until the release.
 * For the CPU it is a host address, and the stream is ignored. */
KVM_API kvm_status kvm_buffer_export(kvm_buffer *buffer, kvm_device *device, uint64_t stream,
                                     uint64_t *address, kvm_error *error);

/* Takes a buffer back after an export. Later work comes after all that is in `stream` now, and sees what that
 * writes. Call it before the release too, unless that work has ended. The event ends once the buffer's
 * earlier work has, and its bytes are on the device. */
KVM_API kvm_status kvm_buffer_acquire(kvm_buffer *buffer, kvm_device *device, uint64_t stream,
                                      kvm_event **event, kvm_error *error);

/* ---- Running ---- */

typedef enum kvm_grid_unit {
    KVM_GRID_THREADS = 0, /* exactly this many threads */
    KVM_GRID_BLOCKS = 1,  /* this many whole blocks */
    KVM_GRID_COVER = 2    /* enough whole blocks for this many threads */
} kvm_grid_unit;

/* An axis that is not used is 1: a size of 0 along any of them launches nothing. */
typedef struct kvm_grid {
    kvm_grid_unit unit;
    uint32_t x, y, z;
} kvm_grid;

KVM_API kvm_grid kvm_threads(uint32_t x, uint32_t y, uint32_t z);
KVM_API kvm_grid kvm_blocks(uint32_t x, uint32_t y, uint32_t z);
KVM_API kvm_grid kvm_cover(uint32_t x, uint32_t y, uint32_t z);

typedef struct kvm_run_options {
    size_t size;
    kvm_device *device; /* NULL: the VM's default */
    /* Where a launch stands in your own source, for its error's `launch`. The name must outlive the work. */
    const char *file;
    uint64_t line;
    uint64_t checks; /* kvm_check bits, beside the VM's; for a host function, for all that it launches */
    /* For tapes: the number (kvmrt/tape.h) of each scalar among the arguments, where an array counts as one.
     */
    const uint64_t *numbers;
    size_t number_count;
} kvm_run_options;

/* Queues a kernel. The arguments are checked and copied now; trailing ones with defaults may be left out.
 * KVM_ERROR_REFUSED: a written array overlaps another argument, a kernel with a barrier has a partial block,
 * or an axis has 2^32 threads or more. KVM_ERROR_UNSUPPORTED: the device cannot run the kernel. */
KVM_API kvm_status kvm_launch(const kvm_function *kernel, kvm_grid grid, const kvm_value *args,
                              size_t arg_count, const kvm_run_options *options, kvm_event **event,
                              kvm_error *error);

/* Runs a host function and all that it queues; waits if `event` is NULL. `results` is borrowed until it ends,
 * and filled in if it succeeds. The caller releases the buffer of each array result. */
KVM_API kvm_status kvm_call(const kvm_function *host, const kvm_value *args, size_t arg_count,
                            kvm_value *results, size_t result_count, const kvm_run_options *options,
                            kvm_event **event, kvm_error *error);

/* ---- Events ---- */

#define KVM_FOREVER UINT64_MAX

/* Gives the work's own status, or KVM_PENDING once `timeout_ns` has passed; 0 polls.
 * A thread that waits for ever helps to run CPU work. */
KVM_API kvm_status kvm_event_wait(kvm_event *event, uint64_t timeout_ns, kvm_error *error);

/* Stops the work, or keeps it from starting, without waiting. Work that has ended keeps its status. */
KVM_API void kvm_event_cancel(kvm_event *event);

/* Calls `callback` once when the work has ended, even if the event is released first. `error` is NULL on
 * success, and lives for the callback. An event takes one callback. */
KVM_API kvm_status kvm_event_on_end(kvm_event *event, void (*callback)(void *user, const kvm_error *error),
                                    void *user, kvm_error *error);

/* A descriptor that becomes readable, and stays so, when the work has ended. The event owns it. */
KVM_API kvm_status kvm_event_descriptor(kvm_event *event, int *descriptor, kvm_error *error);

typedef struct kvm_progress {
    size_t size;
    uint64_t submission;    /* the kvm_event_id of what is running; 0 if nothing is */
    char function[256];     /* the kernel, or a host function that is between kernels */
    kvm_function_kind kind; /* of that function */
    double share; /* of the kernel's blocks that are done, 0 to 1; also 1 once the event has ended */
} kvm_progress;

/* What an event is busy with; for NULL, the oldest running launch or host function. Never waits. */
KVM_API kvm_status kvm_vm_progress(kvm_vm *vm, kvm_event *event, kvm_progress *progress, kvm_error *error);

/* Submissions are numbered from 1, in order. Errors and spans carry the number. */
KVM_API uint64_t kvm_event_id(const kvm_event *event);

KVM_API void kvm_event_release(kvm_event *event);

#ifdef __cplusplus
}
#endif

#endif
