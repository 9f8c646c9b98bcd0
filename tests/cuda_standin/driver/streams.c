/* Streams and events. Work runs as late as it may: when it is waited for or queried, and then only with what
 * it was told to wait for. So a missing dependency gives a wrong result every time. */
#include "tests/cuda_standin/driver/driver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum {
    INSTRUCTIONS_IN_A_SLICE = 2000000,
    STREAM_NON_BLOCKING = 1,
    STREAM_LEGACY = 1,
    EVENT_BLOCKING_SYNC = 1,
    EVENT_DISABLE_TIMING = 2,
};

struct CUstream_st {
    object base;
    work *first, *last;
    uint64_t queued, finished;
    bool was_queried; /* since it was last empty */
};

struct CUevent_st {
    object base;
    bool is_timed;
    stream_point recorded; /* no stream until it is recorded */
    struct timespec time;
};

void enqueue(CUstream stream, work w) {
    work *added = allocate_zeros(1, sizeof *added);
    *added = w;
    if (!stream->first) stream->was_queried = false;
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    stream->queued++;
}

static bool is_reached(stream_point point) {
    return !point.stream || point.stream->finished >= point.count;
}

static stream_point end_of(CUstream stream) {
    return (stream_point){stream, stream->queued};
}

static bool run_launch(CUcontext context, launch *l) {
    char message[MESSAGE_SIZE];
    result status = launch_run(l, INSTRUCTIONS_IN_A_SLICE, message);
    if (status == ERROR_NOT_READY) return false;
    if (status != SUCCESS) context->sticky_error = refuse("refused", status, "%s", message);
    return true;
}

/* Fresh pages cost nothing until they are written, so clearing a huge array is about as quick as on a GPU. */
static bool map_fresh_pages(const work *w) {
    enum { LARGE = 16 << 20, WHOLE_PAGES = 64 << 10 };
    return !w->pattern && w->size >= LARGE && w->size % WHOLE_PAGES == 0 &&
           mmap(w->to, w->size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

/* False if the work needs another slice. */
static bool run_work(CUcontext context, const work *w) {
    switch (w->kind) {
    case WORK_COPY: memcpy(w->to, w->from, w->size); break;
    case WORK_FILL:
        if (map_fresh_pages(w)) break;
        if (w->pattern_size == 1) memset(w->to, (int)w->pattern, w->size);
        for (size_t at = 0; w->pattern_size > 1 && at < w->size; at += w->pattern_size)
            memcpy(w->to + at, &w->pattern, w->pattern_size);
        break;
    case WORK_RECORD: clock_gettime(CLOCK_MONOTONIC, &w->event->time); break;
    case WORK_LAUNCH: return run_launch(context, w->launch);
    case WORK_WAIT: break;
    }
    return true;
}

/* Runs until the point is reached or a kernel has used up a slice. A failed context drops its work. */
static bool approach(stream_point point) {
    while (!is_reached(point)) {
        CUstream stream = point.stream;
        while (stream->first->kind == WORK_WAIT && !is_reached(stream->first->awaited))
            stream = stream->first->awaited.stream;
        work *w = stream->first;
        CUcontext context = stream->base.context;
        if (context->sticky_error == SUCCESS && !run_work(context, w)) return false;
        stream->first = w->next;
        stream->finished++;
        if (w->launch) launch_free(w->launch);
        free(w->staged);
        free(w);
    }
    return true;
}

static void reach(stream_point point) {
    while (!approach(point)) let_others_call();
}

result finish_stream(CUstream stream) {
    reach(end_of(stream));
    return stream->base.context->sticky_error;
}

void finish_context(CUcontext context) {
    /* Other threads may change the list during the wait. */
    size_t count = driver.stream_count;
    stream_point *ends = allocate_zeros(count, sizeof *ends);
    for (size_t i = 0; i < count; i++)
        if (!context || driver.streams[i]->base.context == context) ends[i] = end_of(driver.streams[i]);
    for (size_t i = count; i-- > 0;) reach(ends[i]);
    free(ends);
}

/* The first query finds nothing done, so that callers' polling loops do go round. */
static result query(CUcontext context, stream_point point) {
    if (is_reached(point)) return SUCCESS;
    bool is_done = point.stream->was_queried && approach(point);
    point.stream->was_queried = true;
    return is_done ? context->sticky_error : ERROR_NOT_READY;
}

static CUstream create_stream(const call *c) {
    CUstream stream = object_create(c, OBJECT_STREAM, sizeof *stream);
    driver.streams = make_room(driver.streams, driver.stream_count, sizeof(CUstream));
    return driver.streams[driver.stream_count++] = stream;
}

static CUstream default_stream(const call *c) {
    if (c->context->default_stream) return c->context->default_stream;
    driver.live_objects[OBJECT_STREAM]--; /* nobody is to release it */
    return c->context->default_stream = create_stream(c);
}

CUstream resolve_stream(const call *c, CUstream handle) {
    return (uintptr_t)handle == STREAM_LEGACY ? default_stream(c) : handle;
}

EXPORT cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT);
    finish_context(c.context);
    return c.context->sticky_error;
}

EXPORT cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(stream);
    REQUIRE(flags <= STREAM_NON_BLOCKING, ERROR_INVALID_VALUE, "0x%x are no stream flags", flags);
    *stream = create_stream(&c);
    return SUCCESS;
}

EXPORT cuStreamDestroy_v2(CUstream stream) {
    ENTER_TO_RELEASE(NEEDS_CONTEXT);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    object_destroy(&stream->base);
    finish_stream(stream);
    size_t at = 0;
    while (driver.streams[at] != stream) at++;
    driver.streams[at] = driver.streams[--driver.stream_count];
    return c.status;
}

EXPORT cuStreamQuery(CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    return query(c.context, end_of(stream));
}

EXPORT cuStreamSynchronize(CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    return finish_stream(stream);
}

EXPORT cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    stream = stream ? resolve_stream(&c, stream) : default_stream(&c);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    if (object_check(&c, event, OBJECT_EVENT, NULL) != SUCCESS) return ERROR_INVALID_HANDLE;
    REQUIRE(flags == 0, ERROR_INVALID_VALUE, "the flags must be 0");
    enqueue(stream, (work){.kind = WORK_WAIT, .awaited = event->recorded});
    return SUCCESS;
}

EXPORT cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(event);
    REQUIRE(flags <= (EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING), ERROR_INVALID_VALUE,
            "0x%x are no event flags", flags);
    *event = object_create(&c, OBJECT_EVENT, sizeof **event);
    (*event)->is_timed = !(flags & EVENT_DISABLE_TIMING);
    return SUCCESS;
}

EXPORT cuEventDestroy_v2(CUevent event) {
    ENTER_TO_RELEASE(NEEDS_CONTEXT);
    REQUIRE_HANDLE(event, OBJECT_EVENT);
    object_destroy(&event->base);
    return c.status;
}

EXPORT cuEventRecord(CUevent event, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    stream = stream ? resolve_stream(&c, stream) : default_stream(&c);
    REQUIRE_HANDLE(event, OBJECT_EVENT);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    enqueue(stream, (work){.kind = WORK_RECORD, .event = event});
    event->recorded = end_of(stream);
    return SUCCESS;
}

EXPORT cuEventQuery(CUevent event) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(event, OBJECT_EVENT);
    return query(c.context, event->recorded);
}

EXPORT cuEventSynchronize(CUevent event) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(event, OBJECT_EVENT);
    reach(event->recorded);
    return c.context->sticky_error;
}

EXPORT cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(milliseconds);
    REQUIRE_HANDLE(start, OBJECT_EVENT);
    REQUIRE_HANDLE(end, OBJECT_EVENT);
    REQUIRE(start->is_timed && end->is_timed, ERROR_INVALID_HANDLE, "an event was made without timing");
    REQUIRE(start->recorded.stream && end->recorded.stream, ERROR_INVALID_HANDLE,
            "an event was never recorded");
    if (!is_reached(start->recorded) || !is_reached(end->recorded)) return ERROR_NOT_READY;
    *milliseconds = (float)((double)(end->time.tv_sec - start->time.tv_sec) * 1e3 +
                            (double)(end->time.tv_nsec - start->time.tv_nsec) / 1e6);
    return SUCCESS;
}
