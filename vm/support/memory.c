/* Memory from the VM's allocator, and structs that grow between releases. */
#include "vm/support/memory.h"

#include "vm/support/floats.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAPPED_FROM = 256 << 10, HUGE_PAGE = 2 << 20 };

void *vm_alloc(const kvm_allocator *allocator, size_t size) {
    void *memory = vm_resize(allocator, NULL, size ? size : 1);
    return memory ? memset(memory, 0, size) : NULL;
}

void *vm_grow(const kvm_allocator *allocator, void *items, size_t *capacity, size_t needed,
              size_t item_size) {
    if (items && needed <= *capacity) return items;
    size_t count = *capacity + *capacity / 2 + 16, size;
    if (count < needed) count = needed;
    if (__builtin_mul_overflow(count, item_size, &size)) return NULL;
    items = vm_resize(allocator, items, size);
    if (items) *capacity = count;
    return items;
}

/* Only an aligned partition can be a huge page, so more is mapped and then cut off. */
static bool map_pages(size_t size, vm_block *block) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), length = (size + page - 1) / page * page;
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *mapped = mmap(NULL, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return false;
    size_t before = slack ? -(uintptr_t)mapped % HUGE_PAGE : 0;
    char *pages = mapped + before;
    if (before) (void)munmap(mapped, before);
    if (slack) (void)munmap(pages + length, slack - before);
#ifdef MADV_HUGEPAGE
    if (slack) (void)madvise(pages, size, MADV_HUGEPAGE);
#endif
    *block = (vm_block){.bytes = pages, .size = size};
    return true;
}

bool vm_block_create(const kvm_allocator *allocator, size_t size, vm_block *block) {
    if (size > PTRDIFF_MAX - VM_CACHE_LINE) return false;
    if (size >= MAPPED_FROM && allocator->resize == bc_libc_allocator.resize) return map_pages(size, block);
    char *allocation = vm_alloc(allocator, size + VM_CACHE_LINE - 1);
    if (!allocation) return false;
    size_t padding = -(uintptr_t)allocation % VM_CACHE_LINE;
    *block = (vm_block){.bytes = allocation + padding, .size = size, .allocation = allocation};
    return true;
}

void vm_block_free(const kvm_allocator *allocator, vm_block *block) {
    if (block->allocation)
        vm_free(allocator, block->allocation);
    else if (block->bytes)
        (void)munmap(block->bytes, block->size);
    *block = (vm_block){0};
}

void vm_block_discard(const vm_block *block) {
    if (block->bytes && !block->allocation) (void)madvise(block->bytes, block->size, MADV_DONTNEED);
}

kvm_status vm_try(bc_arena *arena, void (*body)(void *context), void *context, kvm_error *error) {
    if (!arena) return bc_out_of_memory(error);
    vm_floats floats;
    vm_floats_enter(&floats);
    kvm_status status = bc_try(arena, body, context);
    vm_floats_leave(&floats);
    return status == KVM_ERROR_MEMORY ? bc_out_of_memory(error) : status;
}

/* `unit` keeps the size of a struct that we read from cutting a pointer in half. */
static kvm_status check_size(const size_t *theirs, size_t unit, const char *type, kvm_error *error) {
    enum { LARGEST = 1 << 16 };
    if (!theirs) return bc_fail(error, KVM_ERROR_ARGUMENT, "the %s is NULL", type);
    if (*theirs >= sizeof *theirs && *theirs % unit == 0 && *theirs <= LARGEST) return KVM_OK;
    bc_fail(error, KVM_ERROR_ARGUMENT, "the 'size' of a %s is %zu", type, *theirs);
    bc_hint(error, "zero the struct, and set 'size' to sizeof(%s)", type);
    return KVM_ERROR_ARGUMENT;
}

kvm_status vm_read_sized(void *ours, size_t size, const void *theirs, const char *type, kvm_error *error) {
    memset(ours, 0, size);
    if (!theirs) return KVM_OK;
    kvm_status status = check_size(theirs, sizeof(void *), type, error);
    if (status) return status;
    size_t their_size = *(const size_t *)theirs;
    for (size_t i = size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return bc_fail(error, KVM_ERROR_VERSION, "the %s sets a field that is newer than this library",
                           type);
    memcpy(ours, theirs, their_size < size ? their_size : size);
    return KVM_OK;
}

kvm_status vm_write_sized(void *theirs, const void *ours, size_t size, const char *type, kvm_error *error) {
    kvm_status status = check_size(theirs, 1, type, error);
    if (status) return status;
    size_t their_size = *(const size_t *)theirs;
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, their_size < size ? their_size : size);
    *(size_t *)theirs = their_size;
    return KVM_OK;
}
