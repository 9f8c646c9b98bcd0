/* Dividing large allocations into small ones, in constant time. It knows nothing of Vulkan, and takes no
 * lock. Free spans are listed by the highest bit of their size, and merge with free neighbours. */
#ifndef EXEC_VULKAN_DRIVER_SPANS_H
#define EXEC_VULKAN_DRIVER_SPANS_H

#include <kvmrt/types.h>

typedef struct vk_span vk_span;
struct vk_span {
    void *chunk; /* the allocation that it is part of */
    uint64_t offset, size;
    bool is_free;
    vk_span *before, *after;  /* in its chunk */
    vk_span *previous, *next; /* in its list, while it is free */
};

enum { VK_SPAN_LISTS = 64 };

/* All zeros is empty. */
typedef struct vk_spans {
    vk_span *lists[VK_SPAN_LISTS];
} vk_spans;

/* Takes a free span of at least `size` bytes, or gives NULL. */
vk_span *vk_spans_take(vk_spans *spans, uint64_t size);

/* Shortens a taken span to `size`, which is less than its own. `rest` describes what becomes free. */
void vk_spans_cut(vk_spans *spans, vk_span *span, uint64_t size, vk_span *rest);

/* Merges a taken span with its free neighbours, whose records it frees. The span is still taken. */
void vk_spans_absorb(vk_spans *spans, vk_span *span, const kvm_allocator *allocator);

/* Makes a taken span free. */
void vk_spans_give(vk_spans *spans, vk_span *span);

#endif
