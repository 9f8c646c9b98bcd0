/* The stand-in driver's state, which one lock guards, and what each exported function does first.
 * docs/testing.md lists the environment variables that steer it. */
#ifndef CUDA_STANDIN_DRIVER_DRIVER_H
#define CUDA_STANDIN_DRIVER_DRIVER_H

#include "exec_cuda/driver/api.h"
#include "tests/cuda_standin/machine/launch.h"

#define EXPORT __attribute__((visibility("default"))) CUresult

/* Holds the definitions to the prototypes through which the executor calls them. */
#define CUDA_FUNCTION(name, symbol, parameters) EXPORT symbol parameters;
#include "exec_cuda/driver/functions.def"
#undef CUDA_FUNCTION

enum { MOST_DEVICES = 8 };

typedef enum object_kind {
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_MODULE,
    OBJECT_FUNCTION,
    OBJECT_KINDS
} object_kind;

/* What a handle points to starts with this. A destroyed one is kept, so that its handle stays bad. */
typedef struct object {
    object_kind kind;
    CUcontext context;
    bool is_destroyed;
} object;

/* A device and its primary context. */
struct CUctx_st {
    int device;
    unsigned capability; /* 75 for 7.5 */
    unsigned retained;
    result sticky_error;
    uint64_t allocated;
    CUstream default_stream; /* made when it is first named */
};

typedef struct driver_state {
    /* settings */
    struct CUctx_st contexts[MOST_DEVICES];
    int device_count, version;
    uint64_t memory_size, instruction_limit;
    bool maps_host_memory, is_capturing;

    bool is_initialized;
    address_space memory;
    CUstream *streams; /* those not destroyed */
    size_t stream_count;
    uint64_t live_objects[OBJECT_KINDS], pushed_contexts, changed_capture_modes, launches, registrations;
    uint64_t allocated; /* bytes of device memory, freed or not */
} driver_state;

extern driver_state driver;

typedef enum call_needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } call_needs;

typedef struct call {
    const char *name;
    CUcontext context; /* the current one */
    result status;     /* a failure that was asked for, a sticky error, or a refusal */
    bool is_refused;
} call;

/* calls.c */
call begin_call(const char *name, call_needs needs);
void end_call(call *c);
/* Lets other threads call, during a long wait. */
void let_others_call(void);
/* Says on standard error what was wrong, and gives `status`. */
result refuse(const char *where, result status, const char *format, ...) PRINTF_LIKE(3, 4);
void *object_create(const call *c, object_kind kind, size_t size);
/* Refuses a handle that is not a live one of this kind and, if `context` is given, of that context. */
result object_check(const call *c, const void *handle, object_kind kind, CUcontext context);
void object_destroy(object *o);

/* Opens an exported function, and defines `c`. A function that releases something does so even when it is
 * made to fail, so that whatever is left at exit is the caller's leak; it ends by returning `c.status`. */
#define ENTER_TO_RELEASE(needs)                                              \
    call c __attribute__((cleanup(end_call))) = begin_call(__func__, needs); \
    if (c.is_refused) return c.status
#define ENTER(needs)         \
    ENTER_TO_RELEASE(needs); \
    if (c.status != SUCCESS) return c.status

#define REQUIRE(condition, status, ...)                               \
    do {                                                              \
        if (!(condition)) return refuse(c.name, status, __VA_ARGS__); \
    } while (0)
#define REQUIRE_POINTER(pointer) REQUIRE(pointer, ERROR_INVALID_VALUE, "`%s` is NULL", #pointer)
#define REQUIRE_HANDLE(handle, kind)                                                           \
    do {                                                                                       \
        if (object_check(&c, handle, kind, c.context) != SUCCESS) return ERROR_INVALID_HANDLE; \
    } while (0)

/* devices.c */
CUcontext current_context(void);
bool has_default_capture_mode(void);
int most_shared_memory(unsigned capability);

/* streams.c */
typedef enum work_kind { WORK_COPY, WORK_FILL, WORK_LAUNCH, WORK_RECORD, WORK_WAIT } work_kind;

/* The moment at which a stream has finished its first `count` pieces of work. */
typedef struct stream_point {
    CUstream stream;
    uint64_t count;
} stream_point;

typedef struct work {
    work_kind kind;
    uint8_t *to;
    const uint8_t *from;
    uint8_t *staged; /* owned: `from`, when pageable memory was copied at the call */
    size_t size;
    uint32_t pattern;
    unsigned pattern_size;
    launch *launch;
    CUevent event;
    stream_point awaited;
    struct work *next;
} work;

/* The stream that a handle stands for. Work may name the default stream as CU_STREAM_LEGACY, as a test that
 * plays another library does, but not as NULL, which is the mark of a forgotten stream. */
CUstream resolve_stream(const call *c, CUstream handle);
void enqueue(CUstream stream, work w);
result finish_stream(CUstream stream);
/* Waits for every stream of a context, or of all contexts for NULL. */
void finish_context(CUcontext context);

#endif
