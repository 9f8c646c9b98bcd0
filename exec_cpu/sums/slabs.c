/* A bump allocator over the VM's scratch. A slab is a fraction of all before it, so little lies unused. */
#include "exec_cpu/sums/accumulator.h"

enum { LEAST_SIZE = 16 << 10, FRACTION = 8, LINE = 64, ALIGNED_FROM = 1024 };

/* At the start of its own memory. */
typedef struct cpu_slab {
    _Alignas(LINE) kvm_scratch scratch;
    struct cpu_slab *previous;
} cpu_slab;

static void *carve_new_slab(cpu_slabs *slabs, size_t size) {
    size_t wanted = sizeof(cpu_slab) + size, usual = LEAST_SIZE + slabs->total / FRACTION;
    kvm_scratch scratch;
    if (slabs->services->take_scratch(slabs->services, wanted > usual ? wanted : usual, &scratch,
                                      slabs->error))
        return NULL;
    slabs->total += wanted > usual ? wanted : usual;
    cpu_slab *slab = scratch.bytes;
    *slab = (cpu_slab){scratch, slabs->last};
    slabs->last = slab;
    if (!slabs->free || scratch.size - wanted > (size_t)(slabs->end - slabs->free)) {
        slabs->free = (char *)slab + wanted;
        slabs->end = (char *)slab + scratch.size;
    }
    return slab + 1;
}

void *cpu_carve(cpu_slabs *slabs, size_t size) {
    size = (size + 7) / 8 * 8;
    size_t padding = size < ALIGNED_FROM ? 0 : -(uintptr_t)slabs->free % LINE;
    if (!slabs->free || padding + size > (size_t)(slabs->end - slabs->free))
        return carve_new_slab(slabs, size);
    slabs->free += padding + size;
    return slabs->free - size;
}

void *cpu_carve_if_possible(cpu_slabs *slabs, size_t size, uint64_t *budget) {
    uint64_t left = __atomic_load_n(budget, __ATOMIC_RELAXED);
    do
        if (size > left) return NULL;
    while (
        !__atomic_compare_exchange_n(budget, &left, left - size, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    kvm_error ignored, *error = slabs->error;
    slabs->error = &ignored;
    void *memory = cpu_carve(slabs, size);
    slabs->error = error;
    return memory;
}

void cpu_return_slabs(const cpu_slabs *slabs) {
    const kvm_services *services = slabs->services;
    for (const cpu_slab *slab = slabs->last; slab;) {
        kvm_scratch scratch = slab->scratch;
        slab = slab->previous;
        services->return_scratch(&scratch);
    }
}
