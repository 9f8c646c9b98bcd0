/* Loads, stores and atomics. A stray or misaligned one is refused, and so is a race in shared memory. */
#include "tests/vulkan_standin/machine/machine.h"

#include <inttypes.h>
#include <string.h>

typedef struct access {
    uint32_t pointer; /* its id */
    bool writes, is_atomic;
} access;

static bool are_ordered(touch earlier, touch now) {
    if (!earlier.by || earlier.by == now.by || earlier.barriers != now.barriers) return true;
    if (earlier.is_atomic && now.is_atomic) return true;
    return earlier.by->number / SUBGROUP_SIZE == now.by->number / SUBGROUP_SIZE &&
           earlier.subgroup_barriers != now.subgroup_barriers;
}

static void refuse_race(workgroup *g, const thread *t, access a, uint64_t offset) {
    touch now = {t, g->barriers, g->subgroup_barriers[t->number / SUBGROUP_SIZE], a.is_atomic};
    if (!are_ordered(g->writes[offset], now) || (a.writes && !are_ordered(g->reads[offset], now)))
        refuse("thread %u races on shared byte %" PRIu64, t->number, offset);
    (a.writes ? g->writes : g->reads)[offset] = now;
}

static bool holds(region r, uint64_t address, uint32_t size) {
    return r.size >= size && address - (uintptr_t)r.bytes <= r.size - size;
}

static char *locate(workgroup *g, const thread *t, access a) {
    const definition *pointer = &g->module->ids[a.pointer];
    uint64_t address = t->values[a.pointer];
    if (address % pointer->size) refuse("a misaligned access at 0x%" PRIx64, address);
    if (pointer->storage == SpvStorageClassFunction) return t->private_memory + address;
    if (pointer->storage == SpvStorageClassPushConstant) return (char *)g->push_constants + address;
    if (pointer->storage == SpvStorageClassWorkgroup) {
        refuse_race(g, t, a, address);
        return g->shared_memory + address;
    }
    if (!holds(g->last_used, address, pointer->size)) g->last_used = find_allocation(address);
    if (!holds(g->last_used, address, pointer->size)) refuse("a stray access at 0x%" PRIx64, address);
    return g->last_used.bytes + (address - (uintptr_t)g->last_used.bytes);
}

static uint64_t read_bytes(const char *place, uint32_t size) {
    uint64_t value = 0;
    memcpy(&value, place, size);
    return value;
}

/* `operands` are the memory operands of an OpLoad or OpStore. */
static void refuse_misalignment(const thread *t, const uint32_t *inst, uint32_t pointer,
                                const uint32_t *operands) {
    bool promises = operands < inst + length_of(inst) && operands[0] & SpvMemoryAccessAlignedMask;
    if (promises && t->values[pointer] % operands[1])
        refuse("an access at 0x%" PRIx64 " that is not aligned to %u bytes, as it says", t->values[pointer],
               operands[1]);
}

uint64_t run_load(workgroup *g, const thread *t, const uint32_t *inst) {
    const definition *pointer = &g->module->ids[inst[3]];
    if (pointer->builtin == SpvBuiltInSubgroupId) return t->number / SUBGROUP_SIZE;
    if (pointer->builtin == SpvBuiltInSubgroupLocalInvocationId) return t->number % SUBGROUP_SIZE;
    /* Vulkan does not tie this to the lanes, so it runs against them. */
    if (pointer->builtin == SpvBuiltInLocalInvocationId) return g->module->threads - 1 - t->number;
    if (pointer->builtin) return 0; /* the workgroup's id is read as each component is taken */
    access a = {.pointer = inst[3], .is_atomic = opcode_of(inst) == SpvOpAtomicLoad};
    if (!a.is_atomic) refuse_misalignment(t, inst, a.pointer, inst + 4);
    return read_bytes(locate(g, t, a), pointer->size);
}

void run_store(workgroup *g, const thread *t, const uint32_t *inst) {
    access a = {inst[1], .writes = true, .is_atomic = opcode_of(inst) == SpvOpAtomicStore};
    const definition *pointer = &g->module->ids[a.pointer];
    const uint64_t *value = &t->values[inst[a.is_atomic ? 4 : 2]];
    if (!a.is_atomic) refuse_misalignment(t, inst, a.pointer, inst + 3);
    /* Threads may all store the same value. */
    if (pointer->storage == SpvStorageClassWorkgroup &&
        !memcmp(g->shared_memory + t->values[a.pointer], value, pointer->size))
        return;
    memcpy(locate(g, t, a), value, pointer->size);
}

static uint64_t updated(const module *m, const uint64_t *values, const uint32_t *inst, uint64_t old) {
    uint32_t bits = m->ids[inst[2]].bits;
    uint64_t x = values[inst[6]];
    switch (opcode_of(inst)) {
    case SpvOpAtomicIAdd: return old + x;
    case SpvOpAtomicAnd: return old & x;
    case SpvOpAtomicOr: return old | x;
    case SpvOpAtomicXor: return old ^ x;
    case SpvOpAtomicSMin: return sign_extend(x, bits) < sign_extend(old, bits) ? x : old;
    case SpvOpAtomicSMax: return sign_extend(x, bits) > sign_extend(old, bits) ? x : old;
    case SpvOpAtomicUMin: return x < old ? x : old;
    case SpvOpAtomicUMax: return x > old ? x : old;
    case SpvOpAtomicFAddEXT: return add_floats(m, bits, old, x);
    case SpvOpAtomicCompareExchange: return old == values[inst[8]] ? values[inst[7]] : old;
    default: return x;
    }
}

uint64_t run_atomic(workgroup *g, const thread *t, const uint32_t *inst) {
    uint32_t size = g->module->ids[inst[3]].size;
    if (g->module->ids[inst[3]].storage == SpvStorageClassWorkgroup &&
        (size == sizeof(uint64_t) || opcode_of(inst) == SpvOpAtomicFAddEXT) && is_modest())
        refuse("shared memory lacks this atomic");
    char *place = locate(g, t, (access){inst[3], .writes = true, .is_atomic = true});
    uint64_t old = read_bytes(place, size), value = updated(g->module, t->values, inst, old);
    memcpy(place, &value, size);
    return old;
}

uint64_t run_access_chain(const workgroup *g, const thread *t, const uint32_t *inst) {
    const definition *array = &g->module->ids[inst[3]];
    uint64_t index = t->values[inst[4]], offset = index * g->module->ids[inst[2]].size;
    if (array->storage == SpvStorageClassPushConstant) return g->module->member_offsets[index];
    if (array->storage == SpvStorageClassPhysicalStorageBuffer) return t->values[inst[3]];
    if (offset >= array->size) refuse("index %" PRIu64 " is past a shared or local array", index);
    return t->values[inst[3]] + offset;
}
