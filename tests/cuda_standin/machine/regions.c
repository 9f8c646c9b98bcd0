/* The unified address space, as a sorted list of mappings. */
#include "tests/cuda_standin/machine/regions.h"

#include "tests/cuda_standin/garbage.h"

#include <string.h>
#include <sys/mman.h>

#define FIRST_DEVICE_ADDRESS UINT64_C(0x300000000000)

enum {
    PROMISED_ALIGNMENT = 256,
    SPACING = 1 << 20,
};

static size_t count_at_or_below(const address_space *space, uint64_t address) {
    size_t low = 0, high = space->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (space->regions[middle].address <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static const region *insert(address_space *space, region added) {
    size_t at = count_at_or_below(space, added.address);
    space->regions = make_room(space->regions, space->count, sizeof(region));
    memmove(&space->regions[at + 1], &space->regions[at], (space->count++ - at) * sizeof(region));
    space->regions[at] = added;
    return &space->regions[at];
}

const region *region_add(address_space *space, region_kind kind, int device, uint64_t size) {
    uint8_t *bytes = map_garbage(size, GARBAGE_BYTE);
    if (!bytes) return NULL;
    region added = {
        .address = (uintptr_t)bytes, .size = size, .bytes = bytes, .kind = kind, .device = device};
    if (kind != REGION_PINNED) {
        added.address = FIRST_DEVICE_ADDRESS + space->used + PROMISED_ALIGNMENT;
        space->used += (size / SPACING + 2) * SPACING;
    }
    return insert(space, added);
}

bool region_borrow(address_space *space, int device, uint8_t *bytes, uint64_t size) {
    uint64_t address = (uintptr_t)bytes;
    if (region_find(space, address) ||
        count_at_or_below(space, address) != count_at_or_below(space, address + size - 1))
        return false;
    return insert(space, (region){address, size, bytes, REGION_PINNED, device, true});
}

void region_remove(address_space *space, const region *gone) {
    size_t at = (size_t)(gone - space->regions);
    if (!gone->is_borrowed) munmap(gone->bytes, gone->size);
    memmove(&space->regions[at], &space->regions[at + 1], (--space->count - at) * sizeof(region));
}

const region *region_find(const address_space *space, uint64_t address) {
    size_t below = count_at_or_below(space, address);
    return below && region_holds(&space->regions[below - 1], address, 1) ? &space->regions[below - 1] : NULL;
}
