/* Loads, stores and atomics. Each must be aligned, and lie wholly in one allocation or variable. */
#include "tests/cuda_standin/machine/arithmetic.h"
#include "tests/cuda_standin/machine/machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef struct place {
    uint8_t *bytes; /* NULL after a refusal */
    state_space space;
} place;

static const place nowhere = {NULL, SPACE_GENERIC};

enum { USE_WRITE = 1, USE_NONCOHERENT_READ = 2, USE_BOTH = 3, USES_IN_A_BYTE = 4 };

static size_t uses_size(const region *r) {
    return r->size / USES_IN_A_BYTE + 1;
}

void free_used_regions(launch *l) {
    for (const used_region *u = l->used_regions; u < l->used_regions + l->used_count; u++)
        if (u->uses) munmap(u->uses, uses_size(&u->region));
    free(l->used_regions);
}

static used_region use_region(launch *l, const region *r) {
    for (size_t i = 0; i < l->used_count; i++)
        if (l->used_regions[i].region.address == r->address && l->used_regions[i].region.size == r->size)
            return l->used_regions[i];
    used_region added = {*r, NULL};
    if (l->request.kernel->has_noncoherent_loads) added.uses = map_zeros(uses_size(r));
    APPEND(l->used_regions, l->used_count, added);
    return added;
}

/* ld.global.nc is only for bytes that nothing writes during the launch. False if these have now had both
 * uses. */
static bool note_use(uint8_t *uses, uint64_t offset, unsigned size, unsigned use) {
    for (uint64_t at = offset; at < offset + size; at++) {
        unsigned shift = at % USES_IN_A_BYTE * 2;
        uses[at / USES_IN_A_BYTE] |= use << shift;
        if ((uses[at / USES_IN_A_BYTE] >> shift & USE_BOTH) == USE_BOTH) return false;
    }
    return true;
}

static place in_global_memory(launch *l, const thread *t, uint64_t address, unsigned size) {
    used_region *recent = &l->recent_regions[t->at->line % REGION_CACHE_SIZE];
    if (!region_holds(&recent->region, address, size)) {
        const region *r = region_find(l->program->memory, address);
        const char *fault = !r                                ? "are in no allocation"
                            : !region_holds(r, address, size) ? "run past their allocation's end"
                            : r->kind != REGION_PINNED && r->device != l->request.device
                                ? "belong to another device"
                                : NULL;
        if (fault) {
            refuse_thread(l, t, ERROR_ILLEGAL_ADDRESS, "%u bytes at 0x%" PRIx64 " %s", size, address, fault);
            return nowhere;
        }
        *recent = use_region(l, r);
    }
    uint64_t offset = address - recent->region.address;
    unsigned use = t->at->action != DO_LOAD ? USE_WRITE : t->at->is_noncoherent ? USE_NONCOHERENT_READ : 0;
    if (recent->uses && use && !note_use(recent->uses, offset, size, use)) {
        refuse_thread(l, t, ERROR_ILLEGAL_ADDRESS,
                      "0x%" PRIx64 " is both written and read with .nc in one launch", address);
        return nowhere;
    }
    return (place){recent->region.bytes + offset, SPACE_GLOBAL};
}

static uint8_t *bytes_of_space(const launch *l, const thread *t, state_space space) {
    switch (space) {
    case SPACE_SHARED: return l->shared;
    case SPACE_LOCAL: return t->local;
    case SPACE_CONST: return l->program->constants;
    default: return l->request.parameters;
    }
}

static place in_variable(launch *l, const thread *t, uint64_t address, unsigned size) {
    const kernel *k = l->request.kernel;
    uint64_t number = (address >> VARIABLE_SHIFT) - 1;
    const variable *v = number < l->program->variable_count ? &l->program->variables[number] : NULL;
    state_space wanted = t->at->space;
    if (!v || v->space == SPACE_GLOBAL || (wanted != SPACE_GENERIC && wanted != v->space) ||
        (!v->is_dynamic && v->space != SPACE_CONST && v->storage + v->size > k->space_size[v->space])) {
        refuse_thread(l, t, ERROR_ILLEGAL_ADDRESS, "0x%" PRIx64 " is in no %s variable", address,
                      space_names[wanted]);
        return nowhere;
    }
    uint64_t offset = address - v->address, length = v->is_dynamic ? l->request.dynamic_shared : v->size;
    if (offset >= length || size > length - offset) {
        refuse_thread(l, t, ERROR_ILLEGAL_ADDRESS,
                      "%u bytes at offset %" PRId64 " are outside %s, which has %" PRIu64, size,
                      (int64_t)offset, v->name, length);
        return nowhere;
    }
    uint64_t storage = v->is_dynamic ? k->space_size[SPACE_SHARED] : v->storage;
    return (place){bytes_of_space(l, t, v->space) + storage + offset, v->space};
}

/* `last_space` is the last, in the order of state_space, that the instruction may touch. */
static place locate(launch *l, const thread *t, state_space last_space) {
    const instruction *in = t->at;
    uint64_t address = (input_value(t, 0) + in->offset) & in->address_mask;
    unsigned size = in->elements * in->type.bits / 8U;
    place found = nowhere;
    if (input_is_undefined(t, 0)) {
        refuse_thread(l, t, ERROR_ILLEGAL_ADDRESS, "its address comes from an undefined value");
    } else if (address & (size - 1)) {
        refuse_thread(l, t, ERROR_MISALIGNED_ADDRESS, "0x%" PRIx64 " is not aligned to %u bytes", address,
                      size);
    } else if (in->space > SPACE_GLOBAL) {
        found = in_variable(l, t, address, size);
    } else if (in->space == SPACE_GENERIC && address - GENERIC_WINDOW <= UINT32_MAX) {
        found = in_variable(l, t, address - GENERIC_WINDOW, size);
    } else {
        found = in_global_memory(l, t, address, size);
    }
    if (found.space <= last_space) return found;
    refuse_thread(l, t, ERROR_ILLEGAL_ADDRESS, "it cannot write to %s memory", space_names[found.space]);
    return nowhere;
}

/* Each size is one move, so that a host thread never sees, or gives, half of a word in mapped memory. */
static uint64_t read_value(const uint8_t *bytes, unsigned bits) {
    uint64_t value = 0;
    switch (bits) {
    case 8: return *bytes;
    case 16: memcpy(&value, bytes, 2); break;
    case 32: memcpy(&value, bytes, 4); break;
    default: memcpy(&value, bytes, 8);
    }
    return value;
}

static void write_value(uint8_t *bytes, unsigned bits, uint64_t value) {
    switch (bits) {
    case 8: *bytes = (uint8_t)value; break;
    case 16: memcpy(bytes, &value, 2); break;
    case 32: memcpy(bytes, &value, 4); break;
    default: memcpy(bytes, &value, 8);
    }
}

bool load(launch *l, thread *t) {
    const instruction *in = t->at;
    const uint8_t *bytes = locate(l, t, SPACE_PARAM).bytes;
    if (!bytes) return false;
    for (unsigned i = 0; i < in->elements; i++, bytes += in->type.bits / 8)
        set_output(t, i, extend(in->type, read_value(bytes, in->type.bits)), false);
    return true;
}

bool store(launch *l, thread *t) {
    const instruction *in = t->at;
    uint8_t *bytes = locate(l, t, SPACE_LOCAL).bytes;
    if (!bytes) return false;
    for (unsigned i = 0; i < in->elements; i++, bytes += in->type.bits / 8)
        write_value(bytes, in->type.bits, input_value(t, 1 + i));
    return true;
}

uint64_t atomic_count;

bool read_modify_write(launch *l, thread *t) {
    atomic_count++;
    const instruction *in = t->at;
    place p = locate(l, t, SPACE_SHARED);
    if (!p.bytes) return false;
    uint64_t old = read_value(p.bytes, in->type.bits), operand = input_value(t, 1);
    bool flushes = in->compute == f32_add && p.space == SPACE_GLOBAL;
    uint64_t value = flushes ? f32_flushed(f32_add(in, f32_flushed(old), f32_flushed(operand), 0, 0))
                             : in->compute(in, old, operand, input_value(t, 2), 0);
    write_value(p.bytes, in->type.bits, value);
    set_output(t, 0, old, false);
    return true;
}
