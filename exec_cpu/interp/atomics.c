/* Atomics. Neighbouring lanes that name one address land together, in lane order, as a single update. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/handlers.h"

/* The lanes of a warp that update one scalar. */
typedef struct update {
    const cpu_step *step;
    char *frame;
    bc_op op;
    kvm_scalar type;
    uint32_t warp, lanes;
    void *address;
    bool is_private;
} update;

static uint64_t load(const update *u) {
    if (bc_is_64(u->type)) return __atomic_load_n((uint64_t *)u->address, __ATOMIC_RELAXED);
    return __atomic_load_n((uint32_t *)u->address, __ATOMIC_RELAXED);
}

static bool exchange(const update *u, uint64_t expected, uint64_t desired) {
    if (u->is_private) {
        bc_store_scalar(u->type, u->address, 0, desired);
        return true;
    }
    if (bc_is_64(u->type))
        return __atomic_compare_exchange_n((uint64_t *)u->address, &expected, desired, true, __ATOMIC_RELAXED,
                                           __ATOMIC_RELAXED);
    uint32_t narrow = (uint32_t)expected;
    return __atomic_compare_exchange_n((uint32_t *)u->address, &narrow, (uint32_t)desired, true,
                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static uint64_t operand(const update *u, unsigned from_end, uint32_t lane) {
    return cpu_read_lane(u->frame, u->step->operands[u->step->inst->src_count - from_end], u->type, u->warp,
                         lane);
}

/* Integer sums need no retry. */
static void add(const update *u, uint64_t *olds) {
    uint64_t sum = 0, before;
    EACH_BIT (lane, u->lanes) {
        olds[lane] = sum;
        sum += operand(u, 1, lane);
    }
    if (bc_is_64(u->type))
        before = __atomic_fetch_add((uint64_t *)u->address, sum, __ATOMIC_RELAXED);
    else
        before = __atomic_fetch_add((uint32_t *)u->address, (uint32_t)sum, __ATOMIC_RELAXED);
    EACH_BIT (lane, u->lanes) olds[lane] += before;
}

static inline uint64_t updated(const update *u, uint64_t old, uint32_t lane) {
    uint64_t value = operand(u, 1, lane);
    if (u->op == BC_ATOMIC_ADD && u->type == KVM_F32) return bc_f32_bits(bc_f32(old) + bc_f32(value));
    if (u->op == BC_ATOMIC_ADD && u->type == KVM_F64) return bc_f64_bits(bc_f64(old) + bc_f64(value));
    return bc_eval_atomic(u->op, u->type, old, u->op == BC_ATOMIC_CAS ? operand(u, 2, lane) : 0, value);
}

static void apply(const update *u, uint64_t *olds) {
    uint64_t before, after;
    do {
        after = before = load(u);
        EACH_BIT (lane, u->lanes) {
            olds[lane] = after;
            if (u->op != BC_ATOMIC_LOAD) after = updated(u, after, lane);
        }
    } while (after != before && !exchange(u, before, after));
}

const cpu_step *cpu_atomic(const cpu_step *step, cpu_batch *batch) {
    const cpu_array *array = cpu_array_of(step, batch);
    kvm_scalar index_type = cpu_type_of(batch, step->inst->src[1]);
    update u = {.step = step,
                .frame = batch->frame,
                .op = step->inst->op,
                .type = step->stored,
                .is_private = array->is_private};
    bool is_sum = u.op == BC_ATOMIC_ADD && bc_is_int(u.type) && !u.is_private;
    EACH_BIT (warp, batch->active.live) {
        uint32_t active = batch->active.warps[warp];
        uint64_t olds[WARP], numbers[WARP];
        EACH_BIT (lane, active)
            numbers[lane] =
                cpu_scalar_number(step, array, step->is_local,
                                  cpu_read_lane(u.frame, step->a, index_type, warp, lane), warp, lane);
        u.warp = warp;
        for (uint32_t rest = active; rest; rest &= ~u.lanes) {
            uint64_t number = numbers[__builtin_ctz(rest)];
            u.lanes = 0;
            EACH_BIT (lane, rest) {
                if (numbers[lane] != number) break;
                u.lanes |= 1u << lane;
            }
            u.address = array->data + number * (bc_is_64(u.type) ? 8 : 4);
            (is_sum ? add : apply)(&u, olds);
        }
        EACH_BIT (lane, step->inst->dst_count ? active : 0)
            cpu_write_lane(u.frame, step->dst, u.type, warp, lane, olds[lane]);
    }
    return step + 1;
}

const cpu_step *cpu_atomic_count(const cpu_step *step, cpu_batch *batch) {
    const cpu_array *array = cpu_array_of(step, batch);
    if (!array->is_private) return cpu_atomic(step, batch);
    uint32_t *counts = (uint32_t *)array->data + step->component;
    size_t stride = step->components;
    EACH_BIT (warp, batch->active.live) {
        const uint32_t *indices = cpu_lanes(batch->frame, step->a, warp, 4);
        const uint32_t *amounts = cpu_lanes(batch->frame, step->operands[2], warp, 4);
        if (batch->active.warps[warp] == ALL_LANES && stride == 1)
#pragma GCC unroll 8
            for (unsigned lane = 0; lane < WARP; lane++) counts[indices[lane]] += amounts[lane];
        else
            EACH_BIT (lane, batch->active.warps[warp]) counts[indices[lane] * stride] += amounts[lane];
    }
    return step + 1;
}

static kvm_type tally_type(const cpu_batch *batch, const cpu_tally *tally) {
    return batch->program->kernel->function->params.at[tally->param].type;
}

void cpu_open_tallies(cpu_batch *batch) {
    BC_EACH (const cpu_tally, tally, batch->program->tallies) {
        cpu_array *array = (cpu_array *)(batch->frame + tally->array);
        uint64_t size = array->count * bc_element_size(tally_type(batch, tally));
        if (size && size <= TALLY_BYTES)
            *array = (cpu_array){memset(batch->frame + tally->sums, 0, size), array->count, true};
    }
}

void cpu_close_tallies(cpu_batch *batch) {
    BC_EACH (const cpu_tally, tally, batch->program->tallies) {
        const cpu_array *sums = (const cpu_array *)(batch->frame + tally->array);
        if (!sums->is_private) continue;
        kvm_type type = tally_type(batch, tally);
        kvm_region region = batch->job->args[tally->param].array;
        void *totals = (char *)region.memory + region.offset;
        for (uint64_t k = 0; k < sums->count * type.components; k++) {
            uint64_t sum =
                bc_is_64(type.scalar) ? ((const uint64_t *)sums->data)[k] : ((const uint32_t *)sums->data)[k];
            if (sum && bc_is_64(type.scalar))
                __atomic_fetch_add((uint64_t *)totals + k, sum, __ATOMIC_RELAXED);
            if (sum && !bc_is_64(type.scalar))
                __atomic_fetch_add((uint32_t *)totals + k, (uint32_t)sum, __ATOMIC_RELAXED);
        }
    }
}

const cpu_step *cpu_fence(const cpu_step *step, cpu_batch *batch) {
    (void)batch;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return step + 1;
}
