/* A segregated-fit allocator with one list for each power of two. */
#include "exec_vulkan/driver/spans.h"

/* Spans in a request's own list may be too small, so only the first few are tried. */
enum { MAX_TRIES = 8 };

static size_t list_of(uint64_t size) {
    return 63 - (size_t)__builtin_clzll(size);
}

static vk_span *unlist(vk_spans *spans, vk_span *span) {
    *(span->previous ? &span->previous->next : &spans->lists[list_of(span->size)]) = span->next;
    if (span->next) span->next->previous = span->previous;
    span->is_free = false;
    return span;
}

void vk_spans_give(vk_spans *spans, vk_span *span) {
    vk_span **first = &spans->lists[list_of(span->size)];
    span->is_free = true;
    span->previous = NULL;
    span->next = *first;
    if (*first) (*first)->previous = span;
    *first = span;
}

vk_span *vk_spans_take(vk_spans *spans, uint64_t size) {
    for (size_t list = list_of(size); list < VK_SPAN_LISTS; list++) {
        vk_span *span = spans->lists[list];
        for (unsigned tries = 0; span && tries < MAX_TRIES; tries++, span = span->next)
            if (span->size >= size) return unlist(spans, span);
    }
    return NULL;
}

void vk_spans_cut(vk_spans *spans, vk_span *span, uint64_t size, vk_span *rest) {
    *rest = (vk_span){.chunk = span->chunk,
                      .offset = span->offset + size,
                      .size = span->size - size,
                      .before = span,
                      .after = span->after};
    if (rest->after) rest->after->before = rest;
    span->after = rest;
    span->size = size;
    vk_spans_give(spans, rest);
}

void vk_spans_absorb(vk_spans *spans, vk_span *span, const kvm_allocator *allocator) {
    vk_span *before = span->before, *after = span->after;
    if (before && before->is_free) {
        span->size += unlist(spans, before)->size;
        span->offset = before->offset;
        span->before = before->before;
        if (span->before) span->before->after = span;
        allocator->resize(allocator->user, before, 0);
    }
    if (after && after->is_free) {
        span->size += unlist(spans, after)->size;
        span->after = after->after;
        if (span->after) span->after->before = span;
        allocator->resize(allocator->user, after, 0);
    }
}
