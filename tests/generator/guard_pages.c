/* Linked into a copy of kvm with --wrap, this puts every array against a page that may not be touched, on the
 * CPU and on a software Vulkan device. A stray access then ends the process, even if its result is unused. */
#include "vm/support/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The whole pages that hold an array, with one more on each side. */
typedef struct guarded_pages {
    char *first;
    size_t size;
} guarded_pages;

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t guarded_size(size_t bytes) {
    return ((bytes + page_size() - 1) & -page_size()) + 2 * page_size();
}

static void protect_ends(guarded_pages pages, int access) {
    if (mprotect(pages.first, page_size(), access) ||
        mprotect(pages.first + pages.size - page_size(), page_size(), access))
        abort();
}

/* Only one end of most arrays can meet a guard. The size chooses which, so that a run can be repeated. */
static char *place_between_guards(guarded_pages pages, size_t bytes) {
    protect_ends(pages, PROT_NONE);
    return bytes % 3 == 1 ? pages.first + page_size() : pages.first + pages.size - page_size() - bytes;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(vm_block_create) __wrap_vm_block_create;
__typeof__(vm_block_free) __wrap_vm_block_free;

bool __wrap_vm_block_create(const kvm_allocator *allocator, size_t size, vm_block *block) {
    (void)allocator;
    guarded_pages pages = {.size = guarded_size(size)};
    pages.first = mmap(NULL, pages.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages.first == MAP_FAILED) return false;
    *block = (vm_block){.bytes = place_between_guards(pages, size), .size = size, .allocation = pages.first};
    return true;
}

void __wrap_vm_block_free(const kvm_allocator *allocator, vm_block *block) {
    (void)allocator;
    if (block->allocation) munmap(block->allocation, guarded_size(block->size));
    *block = (vm_block){0};
}

#ifdef GUARDS_VULKAN
#include "exec_vulkan/driver/connection.h"

typedef struct guarded_span {
    vk_span inner, *outer;
    guarded_pages pages;
} guarded_span;

__typeof__(vk_allocate) __wrap_vk_allocate, __real_vk_allocate;
__typeof__(vk_free) __wrap_vk_free, __real_vk_free;

/* A software device's addresses are the process's own. */
kvm_status __wrap_vk_allocate(vk_connection *c, uint64_t size, vk_span **span, kvm_error *error) {
    if (!c->adapter->profile.is_software) return __real_vk_allocate(c, size, span, error);
    size = (size + 3) & ~UINT64_C(3); /* a narrow array may be reached as whole words */
    vk_span *outer;
    kvm_status status = __real_vk_allocate(c, guarded_size(size) + page_size(), &outer, error);
    if (status) return status;
    guarded_span *guarded = malloc(sizeof *guarded);
    if (!guarded) abort();
    uintptr_t start = vk_address(vk_place_in(outer, 0));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    guarded_pages pages = {(char *)((start + page_size() - 1) & -page_size()), guarded_size(size)};
    uint64_t offset = outer->offset + ((uintptr_t)place_between_guards(pages, size) - start);
    *guarded = (guarded_span){{.chunk = outer->chunk, .offset = offset, .size = size}, outer, pages};
    *span = &guarded->inner;
    return KVM_OK;
}

void __wrap_vk_free(vk_connection *c, vk_span *span) {
    if (span && c->adapter->profile.is_software) {
        guarded_span *guarded = (guarded_span *)span;
        protect_ends(guarded->pages, PROT_READ | PROT_WRITE);
        span = guarded->outer;
        free(guarded);
    }
    __real_vk_free(c, span);
}
#endif
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
