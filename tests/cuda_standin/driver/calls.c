/* What surrounds every call: settings, the lock, failures on demand, handles, and the report at exit. */
#include "tests/cuda_standin/driver/driver.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STRICT_EXIT_STATUS = 86 };

driver_state driver;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint callers_waiting;
static void *objects; /* a search tree of all that were ever made */
static uint64_t calls, refusals;

static struct {
    char name[64];      /* empty for any call */
    uint64_t countdown; /* 0 for never */
    result status;
    const char *failed;
} failure;

static const char *const kind_names[OBJECT_KINDS] = {"stream", "event", "module", "function"};

static uint64_t number_setting(const char *name, uint64_t otherwise) {
    const char *text = getenv(name);
    if (!text) return otherwise;
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    if (end == text || *end) refuse(name, ERROR_INVALID_VALUE, "'%s' is no number", text);
    return value;
}

static void read_devices(const char *list) {
    while (*list) {
        char *end;
        unsigned long capability = strtoul(list, &end, 10);
        if (end == list || driver.device_count == MOST_DEVICES) {
            refuse("CUDA_STANDIN_DEVICES", ERROR_INVALID_VALUE,
                   "expected up to %d capabilities, as in 60,120", MOST_DEVICES);
            return;
        }
        driver.contexts[driver.device_count] =
            (struct CUctx_st){.device = driver.device_count, .capability = (unsigned)capability};
        driver.device_count++;
        list = end + (*end == ',');
    }
}

/* N, NAME or NAME:N */
static void read_failure(const char *text) {
    size_t length = strncmp(text, "cu", 2) == 0 ? strcspn(text, ":") : 0;
    snprintf(failure.name, sizeof failure.name, "%.*s", (int)length, text);
    text += length + (text[length] == ':');
    failure.countdown = length && !*text ? 1 : strtoull(text, NULL, 10);
    failure.status = (result)number_setting("CUDA_STANDIN_FAIL_WITH", ERROR_UNKNOWN);
}

__attribute__((constructor)) static void read_settings(void) {
    const char *devices = getenv("CUDA_STANDIN_DEVICES"), *failing = getenv("CUDA_STANDIN_FAIL");
    read_devices(devices ? devices : "90");
    if (failing) read_failure(failing);
    driver.version = (int)number_setting("CUDA_STANDIN_VERSION", 13000);
    driver.memory_size = number_setting("CUDA_STANDIN_MEMORY", UINT64_C(8) << 30);
    driver.instruction_limit = number_setting("CUDA_STANDIN_TIME_LIMIT", 0);
    driver.maps_host_memory = !number_setting("CUDA_STANDIN_NO_MAPPING", 0);
    driver.is_capturing = number_setting("CUDA_STANDIN_CAPTURING", 0);
}

result refuse(const char *where, result status, const char *format, ...) {
    char reason[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fprintf(stderr, "CUDA stand-in: %s: %s\n", where, reason);
    refusals++;
    return status;
}

static bool is_due_to_fail(const char *name) {
    size_t length = strlen(failure.name);
    bool is_named =
        length == 0 || (strncmp(name, failure.name, length) == 0 && (!name[length] || name[length] == '_'));
    return is_named && failure.countdown && --failure.countdown == 0;
}

static bool is_sticky(result status) {
    return status >= ERROR_ILLEGAL_ADDRESS && status <= ERROR_LAUNCH_FAILED &&
           status != ERROR_LAUNCH_OUT_OF_RESOURCES && status != ERROR_HOST_MEMORY_ALREADY_REGISTERED &&
           status != ERROR_HOST_MEMORY_NOT_REGISTERED;
}

/* The manual does not list them. These allocate, free or wait. */
static bool is_unsafe_in_a_capture(const char *name) {
    static const char *const parts[] = {"Alloc", "Free", "egister", "oad", "Synchronize", "Query"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strstr(name, parts[i])) return true;
    return false;
}

static result check_needs(const call *c, call_needs needs) {
    if (needs >= NEEDS_INIT && !driver.is_initialized)
        return refuse(c->name, ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    if (needs < NEEDS_CONTEXT) return SUCCESS;
    if (!c->context) return refuse(c->name, ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (!c->context->retained)
        return refuse(c->name, ERROR_INVALID_CONTEXT, "the current context was released");
    if (driver.is_capturing && has_default_capture_mode() && is_unsafe_in_a_capture(c->name))
        return refuse(c->name, ERROR_STREAM_CAPTURE_UNSUPPORTED, "another thread is capturing a graph");
    return SUCCESS;
}

static void take_lock(void) {
    callers_waiting++;
    pthread_mutex_lock(&lock);
    callers_waiting--;
}

call begin_call(const char *name, call_needs needs) {
    take_lock();
    calls++;
    call c = {.name = name, .context = current_context()};
    c.status = check_needs(&c, needs);
    c.is_refused = c.status != SUCCESS;
    if (c.is_refused) return c;
    if (is_due_to_fail(name)) {
        failure.failed = name;
        c.status = failure.status;
        if (c.context && is_sticky(c.status)) c.context->sticky_error = c.status;
    } else if (needs == NEEDS_CONTEXT) {
        c.status = c.context->sticky_error;
    }
    return c;
}

/* A mutex is not fair: a thread that polls would keep it for as long as its kernel runs. */
static void hand_over_lock(void) {
    unsigned waiting = callers_waiting;
    pthread_mutex_unlock(&lock);
    for (unsigned tries = 0; waiting && callers_waiting >= waiting && tries < 100; tries++) sched_yield();
}

void end_call(call *c) {
    (void)c;
    hand_over_lock();
}

void let_others_call(void) {
    hand_over_lock();
    take_lock();
}

static int compare_addresses(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *object_create(const call *c, object_kind kind, size_t size) {
    object *o = allocate_zeros(1, size);
    *o = (object){.kind = kind, .context = c->context};
    if (!tsearch(o, &objects, compare_addresses)) abort();
    driver.live_objects[kind]++;
    return o;
}

result object_check(const call *c, const void *handle, object_kind kind, CUcontext context) {
    const object *o = handle;
    const char *fault = NULL;
    if (!o || !tfind(o, &objects, compare_addresses) || o->kind != kind) {
        fault = "is none that the driver made";
    } else if (o->is_destroyed) {
        fault = "was destroyed";
    } else if (context && o->context != context) {
        fault = "belongs to another context";
    }
    return fault ? refuse(c->name, ERROR_INVALID_HANDLE, "the %s %p %s", kind_names[kind], handle, fault)
                 : SUCCESS;
}

void object_destroy(object *o) {
    o->is_destroyed = true;
    driver.live_objects[o->kind]--;
}

static void note_leak(char leaks[MESSAGE_SIZE], uint64_t count, const char *what) {
    size_t used = strlen(leaks);
    if (count)
        snprintf(leaks + used, MESSAGE_SIZE - used, "%s%" PRIu64 " %s%s", used ? ", " : "", count, what,
                 count > 1 ? "s" : "");
}

static void list_leaks(char leaks[MESSAGE_SIZE]) {
    uint64_t regions[REGION_PINNED + 1] = {0}, retained = 0;
    for (size_t i = 0; i < driver.memory.count; i++) regions[driver.memory.regions[i].kind]++;
    for (int i = 0; i < driver.device_count; i++) retained += driver.contexts[i].retained;
    note_leak(leaks, regions[REGION_DEVICE], "device allocation");
    note_leak(leaks, regions[REGION_PINNED], "host allocation");
    for (unsigned kind = 0; kind < OBJECT_FUNCTION; kind++)
        note_leak(leaks, driver.live_objects[kind], kind_names[kind]);
    note_leak(leaks, retained, "retained context");
    note_leak(leaks, driver.pushed_contexts, "pushed context");
    note_leak(leaks, driver.changed_capture_modes, "changed capture mode");
}

static void write_report(const char *path, const char *leaks) {
    FILE *file = fopen(path, "a");
    if (file) {
        fprintf(file,
                "{\"calls\": %" PRIu64 ", \"launches\": %" PRIu64 ", \"atomics\": %" PRIu64
                ", \"instructions\": %" PRIu64 ", \"registrations\": %" PRIu64 ", \"allocated\": %" PRIu64
                ", \"failed\": \"%s\", \"refusals\": %" PRIu64 ", \"leaks\": \"%s\"}\n",
                calls, driver.launches, atomic_count, instruction_count, driver.registrations,
                driver.allocated, failure.failed ? failure.failed : "", refusals, leaks);
    }
    if (!file || fclose(file) != 0) refuse("CUDA_STANDIN_REPORT", ERROR_UNKNOWN, "cannot write %s", path);
}

__attribute__((destructor)) static void report_at_exit(void) {
    char leaks[MESSAGE_SIZE] = "";
    pthread_mutex_lock(&lock);
    list_leaks(leaks);
    const char *path = getenv("CUDA_STANDIN_REPORT");
    if (path) write_report(path, leaks);
    if (leaks[0]) {
        refuse("at exit", ERROR_UNKNOWN, "never released: %s", leaks);
    } else {
        tdestroy(objects, free);
        free(driver.memory.regions);
        free(driver.streams);
    }
    if (number_setting("CUDA_STANDIN_STRICT", 0) && refusals) {
        fflush(NULL);
        _exit(STRICT_EXIT_STATUS);
    }
    pthread_mutex_unlock(&lock);
}

/* It is not counted and never made to fail, since callers need it to describe a failure. */
EXPORT cuGetErrorName(CUresult status, const char **name) {
    switch (status) {
    case SUCCESS: *name = "CUDA_SUCCESS"; return SUCCESS;
#define X(error, number) \
    case number: *name = "CUDA_ERROR_" #error; return SUCCESS;
        EACH_ERROR(X)
#undef X
    default: *name = NULL; return ERROR_INVALID_VALUE;
    }
}
