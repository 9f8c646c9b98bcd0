/* Atomics. Neighbouring lanes that name one address land together, in lane order, as a single update. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/handlers.h"

#include <math.h>

#define INLINE static inline __attribute__((always_inline))

enum { MOST_UPDATES = 8 * WARP };

/* Those of some warps' active lanes, in order. */
typedef struct updates {
    unsigned count;
    bool is_private;
    char *addresses[MOST_UPDATES];
    uint64_t values[MOST_UPDATES], expected[MOST_UPDATES], olds[MOST_UPDATES];
} updates;

INLINE uint64_t load(kvm_scalar type, void *address) {
    if (bc_is_64(type)) return __atomic_load_n((uint64_t *)address, __ATOMIC_RELAXED);
    return __atomic_load_n((uint32_t *)address, __ATOMIC_RELAXED);
}

INLINE bool exchange(const updates *u, kvm_scalar type, void *address, uint64_t expected, uint64_t desired) {
    if (u->is_private && bc_is_64(type)) *(uint64_t *)address = desired;
    if (u->is_private && !bc_is_64(type)) *(uint32_t *)address = (uint32_t)desired;
    if (u->is_private) return true;
    if (bc_is_64(type))
        return __atomic_compare_exchange_n((uint64_t *)address, &expected, desired, true, __ATOMIC_RELAXED,
                                           __ATOMIC_RELAXED);
    uint32_t narrow = (uint32_t)expected;
    return __atomic_compare_exchange_n((uint32_t *)address, &narrow, (uint32_t)desired, true,
                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

/* Integer sums need no retry. */
INLINE void add(updates *u, kvm_scalar type, unsigned first, unsigned count) {
    uint64_t sum = 0, before;
    size_t end = (size_t)first + count;
    for (size_t k = first; k < end; k++) {
        u->olds[k] = sum;
        sum += u->values[k];
    }
    if (bc_is_64(type))
        before = __atomic_fetch_add((uint64_t *)u->addresses[first], sum, __ATOMIC_RELAXED);
    else
        before = __atomic_fetch_add((uint32_t *)u->addresses[first], (uint32_t)sum, __ATOMIC_RELAXED);
    for (size_t k = first; k < end; k++) u->olds[k] += before;
}

/* The commonest are written out. */
INLINE uint64_t updated(bc_op op, kvm_scalar type, uint64_t old, uint64_t expected, uint64_t value) {
    if (op == BC_ATOMIC_LOAD) return old;
    if (op == BC_ATOMIC_CAS) return old == expected ? value : old;
    if (op == BC_ATOMIC_ADD && bc_is_int(type)) return (old + value) & bc_type_mask(type);
    if (op == BC_ATOMIC_ADD && type == KVM_F32) return bc_f32_bits(bc_f32(old) + bc_f32(value));
    if (op == BC_ATOMIC_ADD && type == KVM_F64) return bc_f64_bits(bc_f64(old) + bc_f64(value));
    if ((op == BC_ATOMIC_MIN || op == BC_ATOMIC_MAX) && (type == KVM_U32 || type == KVM_I32)) {
        bool is_less = type == KVM_I32 ? (int32_t)value < (int32_t)old : (uint32_t)value < (uint32_t)old;
        return is_less == (op == BC_ATOMIC_MIN) ? value : old;
    }
    if ((op == BC_ATOMIC_MIN || op == BC_ATOMIC_MAX) && type == KVM_F32 &&
        islessgreater(bc_f32(value), bc_f32(old)))
        return (bc_f32(value) < bc_f32(old)) == (op == BC_ATOMIC_MIN) ? value : old;
    return bc_eval_atomic(op, type, old, expected, value);
}

INLINE void apply_together(updates *u, bc_op op, kvm_scalar type, unsigned first, unsigned count) {
    if (op == BC_ATOMIC_ADD && bc_is_int(type) && !u->is_private) {
        add(u, type, first, count);
        return;
    }
    char *address = u->addresses[first];
    uint64_t before, after;
    do {
        after = before = load(type, address);
        for (size_t k = first; k < (size_t)first + count; k++) {
            u->olds[k] = after;
            after = updated(op, type, after, op == BC_ATOMIC_CAS ? u->expected[k] : 0, u->values[k]);
        }
    } while (after != before && !exchange(u, type, address, before, after));
}

INLINE void apply(updates *u, bc_op op, kvm_scalar type) {
    for (unsigned first = 0, end = u->count, count; first < end; first += count) {
        for (count = 1; first + count < end && u->addresses[first + count] == u->addresses[first];) count++;
        if (count == 1)
            apply_together(u, op, type, first, 1);
        else
            apply_together(u, op, type, first, count);
    }
}

static void apply_all(updates *u, bc_op op, kvm_scalar type) {
#define AS_CONSTANTS(known_op, known_type)          \
    if (op == (known_op) && type == (known_type)) { \
        apply(u, known_op, known_type);             \
        return;                                     \
    }
    AS_CONSTANTS(BC_ATOMIC_ADD, KVM_F32)
    AS_CONSTANTS(BC_ATOMIC_ADD, KVM_U32)
    AS_CONSTANTS(BC_ATOMIC_MIN, KVM_U32)
    AS_CONSTANTS(BC_ATOMIC_MAX, KVM_U32)
    apply(u, op, type);
#undef AS_CONSTANTS
}

INLINE void list_lanes(const void *lanes, bool is_64, uint32_t active, uint64_t *out) {
    if (active == ALL_LANES && !is_64)
        for (unsigned lane = 0; lane < WARP; lane++) out[lane] = ((const uint32_t *)lanes)[lane];
    else
        EACH_BIT (lane, active)
            *out++ = is_64 ? ((const uint64_t *)lanes)[lane] : ((const uint32_t *)lanes)[lane];
}

/* A locked instruction waits for its line, so all of the lines are asked for first. */
static void list_updates(const cpu_step *step, cpu_batch *batch, uint32_t warp, updates *u) {
    const cpu_array *array = cpu_array_of(step, batch);
    const bc_inst *inst = step->inst;
    bool is_wide = bc_is_64(cpu_type_of(batch, inst->src[1])), is_64 = bc_is_64(step->stored);
    uint32_t active = batch->active.warps[warp];
    size_t size = is_64 ? 8 : 4, stride = size * step->components * (step->is_local ? WARP : 1);
    size_t skew = step->is_local ? size : 0;
    list_lanes(cpu_lanes(batch->frame, step->operands[inst->src_count - 1], warp, size), is_64,
               inst->op == BC_ATOMIC_LOAD ? 0 : active, u->values + u->count);
    if (inst->op == BC_ATOMIC_CAS)
        list_lanes(cpu_lanes(batch->frame, step->operands[2], warp, size), is_64, active,
                   u->expected + u->count);
    const void *indices = cpu_lanes(batch->frame, step->a, warp, is_wide ? 8 : 4);
    char *data = array->data + cpu_scalar_number(step, array, step->is_local, 0, warp, 0) * size;
    char **address = u->addresses + u->count;
    EACH_BIT (lane, active) {
        uint64_t index = is_wide ? ((const uint64_t *)indices)[lane] : ((const uint32_t *)indices)[lane];
        char *place = data + index * stride + lane * skew;
        __builtin_prefetch(place);
        *address++ = place;
    }
    u->count = (unsigned)(address - u->addresses);
}

/* A sum's result is never read, so it is left as it is. */
static const cpu_step *add_terms(const cpu_step *step, cpu_batch *batch) {
    if (!bc_is_64(cpu_type_of(batch, step->inst->src[1]))) return batch->program->isa->add_terms(step, batch);
    EACH_BIT (warp, batch->active.live)
        EACH_BIT (lane, batch->active.warps[warp]) {
            uint64_t index = cpu_read_lane(batch->frame, step->a, KVM_U64, warp, lane);
            uint64_t bits = cpu_read_lane(batch->frame, step->operands[2], step->stored, warp, lane);
            if (cpu_add_wide_term((cpu_terms *)cpu_array_of(step, batch)->data,
                                  index * step->components + step->component,
                                  step->stored == KVM_F64 ? bc_f64(bits) : (double)bc_f32(bits)))
                continue;
            batch->status = KVM_ERROR_MEMORY;
            return NULL;
        }
    return step + 1;
}

const cpu_step *cpu_atomic(const cpu_step *step, cpu_batch *batch) {
    if (cpu_array_of(step, batch)->is_sum) return add_terms(step, batch);
    updates u;
    u.is_private = cpu_array_of(step, batch)->is_private;
    for (uint32_t rest = batch->active.live; rest;) {
        uint32_t warps = 0;
        for (u.count = 0; rest && u.count <= MOST_UPDATES - WARP; rest &= rest - 1) {
            list_updates(step, batch, (uint32_t)__builtin_ctz(rest), &u);
            warps |= rest & -rest;
        }
        apply_all(&u, step->inst->op, step->stored);
        const uint64_t *old = u.olds;
        EACH_BIT (warp, step->inst->dst_count ? warps : 0)
            EACH_BIT (lane, batch->active.warps[warp])
                /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): these are the lanes that were listed */
                cpu_write_lane(batch->frame, step->dst, step->stored, warp, lane, *old++);
    }
    return step + 1;
}

void cpu_update(bc_op op, kvm_scalar type, void *address, uint64_t value) {
    updates u;
    u.is_private = false;
    u.addresses[0] = address;
    u.values[0] = value;
    u.expected[0] = 0;
    apply_together(&u, op, type, 0, 1);
}

INLINE const cpu_step *update_words(const cpu_step *step, cpu_batch *batch, bc_op op, kvm_scalar type) {
    const cpu_array *array = cpu_array_of(step, batch);
    if (!array->is_private) return cpu_atomic(step, batch);
    uint32_t *words = (uint32_t *)array->data + step->component;
    size_t stride = step->components;
    EACH_BIT (warp, batch->active.live) {
        const uint32_t *indices = cpu_lanes(batch->frame, step->a, warp, 4);
        const uint32_t *values = cpu_lanes(batch->frame, step->operands[2], warp, 4);
        if (batch->active.warps[warp] == ALL_LANES && stride == 1)
#pragma GCC unroll 8
            for (unsigned lane = 0; lane < WARP; lane++) {
                uint32_t *word = &words[indices[lane]];
                *word = (uint32_t)updated(op, type, *word, 0, values[lane]);
            }
        else
            EACH_BIT (lane, batch->active.warps[warp]) {
                uint32_t *word = &words[indices[lane] * stride];
                *word = (uint32_t)updated(op, type, *word, 0, values[lane]);
            }
    }
    return step + 1;
}

const cpu_step *cpu_atomic_on_words(const cpu_step *step, cpu_batch *batch) {
    bc_op op = step->inst->op;
#define AS_CONSTANTS(known_op, known_type)                \
    if (op == (known_op) && step->stored == (known_type)) \
    return update_words(step, batch, known_op, known_type)
    AS_CONSTANTS(BC_ATOMIC_ADD, KVM_U32);
    AS_CONSTANTS(BC_ATOMIC_ADD, KVM_I32);
    AS_CONSTANTS(BC_ATOMIC_MIN, KVM_U32);
    AS_CONSTANTS(BC_ATOMIC_MIN, KVM_I32);
    AS_CONSTANTS(BC_ATOMIC_MAX, KVM_U32);
    AS_CONSTANTS(BC_ATOMIC_MAX, KVM_I32);
    AS_CONSTANTS(BC_ATOMIC_ADD, KVM_F32);
    AS_CONSTANTS(BC_ATOMIC_MIN, KVM_F32);
    AS_CONSTANTS(BC_ATOMIC_MAX, KVM_F32);
#undef AS_CONSTANTS
    return cpu_atomic(step, batch);
}

const cpu_step *cpu_fence(const cpu_step *step, cpu_batch *batch) {
    (void)batch;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return step + 1;
}
