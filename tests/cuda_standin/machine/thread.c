/* Runs one thread until it pauses. An undefined value spreads through arithmetic, and is refused where it
 * would steer the thread. */
#include "tests/cuda_standin/machine/machine.h"

#include <time.h>

enum { TRIPS_BETWEEN_YIELDS = 256 };

static inline bool any_input_is_undefined(const instruction *in, const uint8_t *undefined) {
    return undefined[in->in[0]] | undefined[in->in[1]] | undefined[in->in[2]] | undefined[in->in[3]];
}

static inline void compute(const instruction *in, uint64_t *values, uint8_t *undefined) {
    undefined[in->out[0]] = any_input_is_undefined(in, undefined);
    values[in->out[0]] =
        in->compute(in, values[in->in[0]], values[in->in[1]], values[in->in[2]], values[in->in[3]]) &
        in->result_mask;
}

/* `and` and `or`: one defined operand that equals `decisive` settles the result. */
static void compute_logic(thread *t, uint64_t decisive) {
    bool is_settled = (input_value(t, 0) == decisive && !input_is_undefined(t, 0)) ||
                      (input_value(t, 1) == decisive && !input_is_undefined(t, 1));
    compute(t->at, t->values, t->undefined);
    if (is_settled) t->undefined[t->at->out[0]] = false;
}

static void select_input(thread *t) {
    unsigned chosen = !input_value(t, 2);
    set_output(t, 0, input_value(t, chosen), input_is_undefined(t, chosen) || input_is_undefined(t, 2));
}

static void compare_both_ways(thread *t) {
    instruction opposite = *t->at;
    opposite.relations = (uint8_t)~opposite.relations;
    uint64_t second = opposite.compute(&opposite, input_value(t, 0), input_value(t, 1), input_value(t, 2), 0);
    compute(t->at, t->values, t->undefined);
    set_output(t, 1, second, t->undefined[t->at->out[0]]);
}

static void add_with_carry(thread *t, bool subtracts) {
    const instruction *in = t->at;
    uint64_t a = input_value(t, 0), b = input_value(t, 1),
             carry = in->takes_carry ? t->values[SLOT_CARRY] : 0;
    uint64_t value = (subtracts ? a - b - carry : a + b + carry) & low_bits(in->type.bits);
    bool is_undefined =
        any_input_is_undefined(in, t->undefined) || (in->takes_carry && t->undefined[SLOT_CARRY]);
    set_output(t, 0, value, is_undefined);
    if (!in->gives_carry) return;
    t->values[SLOT_CARRY] = value == a ? b || carry : subtracts == (value > a);
    t->undefined[SLOT_CARRY] = is_undefined;
}

static bool divide(launch *l, thread *t) {
    if (input_value(t, 1) == 0)
        return refuse_thread(l, t, ERROR_ILLEGAL_INSTRUCTION, "integer division by zero");
    compute(t->at, t->values, t->undefined);
    return true;
}

/* The whole is undefined only if every part is, since nvcc pads with registers that it never writes. */
static void pack(thread *t) {
    unsigned width = t->at->type.bits / t->at->elements;
    uint64_t value = 0;
    bool is_undefined = true;
    for (unsigned i = 0; i < t->at->elements; i++) {
        value |= input_value(t, i) << i * width;
        is_undefined &= input_is_undefined(t, i);
    }
    set_output(t, 0, value, is_undefined);
}

static void unpack(thread *t) {
    unsigned width = t->at->type.bits / t->at->elements;
    uint64_t value = input_value(t, 0);
    bool is_undefined = input_is_undefined(t, 0);
    for (unsigned i = 0; i < t->at->elements; i++) set_output(t, i, value >> i * width, is_undefined);
}

static void read_clock(thread *t) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    t->values[SLOT_CLOCK] = (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
    compute(t->at, t->values, t->undefined);
}

/* Runs an instruction after which the thread simply goes on, unless it is refused. */
static bool step(launch *l, thread *t) {
    switch (t->at->action) {
    case DO_LOAD: return load(l, t);
    case DO_STORE: return store(l, t);
    case DO_ATOMIC: return read_modify_write(l, t);
    case DO_DIVIDE: return divide(l, t);
    case DO_TRAP: return refuse_thread(l, t, ERROR_LAUNCH_FAILED, "the kernel gave up");
    case DO_AND: compute_logic(t, 0); break;
    case DO_OR: compute_logic(t, t->at->result_mask); break;
    case DO_SELECT: select_input(t); break;
    case DO_COMPARE_BOTH_WAYS: compare_both_ways(t); break;
    case DO_ADD_WITH_CARRY: add_with_carry(t, false); break;
    case DO_SUBTRACT_WITH_BORROW: add_with_carry(t, true); break;
    case DO_PACK: pack(t); break;
    case DO_UNPACK: unpack(t); break;
    case DO_READ_CLOCK: read_clock(t); break;
    /* Nothing promises that any other lane is converged with this one. */
    case DO_ACTIVE_MASK: set_output(t, 0, t->values[SLOT_LANEMASK_EQ], false); break;
    default: break;
    }
    return true;
}

/* Some threads let others go ahead of their first compare-and-swap, so that retry loops do retry. */
static bool loses_race(thread *t, const instruction *in) {
    if (in->mode != MODE_CAS || t->has_lost_a_race || t->index % 4 != 1) return false;
    t->has_lost_a_race = true;
    return true;
}

static pause_reason pause_at(launch *l, thread *t, const instruction *in, uint64_t executed,
                             pause_reason reason) {
    t->at = in;
    l->executed += executed;
    return reason;
}

pause_reason run_thread(launch *l, thread *t) {
    const instruction *code = l->request.kernel->code, *next = t->at;
    uint64_t *values = t->values;
    uint8_t *undefined = t->undefined;
    for (uint64_t executed = 1;; executed++) {
        const instruction *in = next++;
        if (in->guard != SLOT_ZERO) {
            if (undefined[in->guard] && in->action > DO_UNPACK) {
                t->at = in;
                refuse_thread(l, t, ERROR_ILLEGAL_INSTRUCTION, "its guard comes from an undefined value");
                return PAUSE_REFUSED;
            }
            if (undefined[in->guard]) undefined[in->out[0]] = true;
            if (undefined[in->guard] || values[in->guard] == in->skip_if) continue;
        }
        if (in->action == DO_COMPUTE) {
            compute(in, values, undefined);
        } else if (in->action == DO_BRANCH) {
            next = code + in->offset;
            if (next <= in && ++t->trips % TRIPS_BETWEEN_YIELDS == 0)
                return pause_at(l, t, next, executed, PAUSE_YIELDED);
        } else if (in->action >= DO_BARRIER) {
            return pause_at(l, t, in, executed, PAUSE_WAITING);
        } else if (in->action == DO_EXIT) {
            return pause_at(l, t, in, executed, PAUSE_EXITED);
        } else if (in->action == DO_YIELD || loses_race(t, in)) {
            return pause_at(l, t, in->action == DO_YIELD ? next : in, executed, PAUSE_YIELDED);
        } else {
            t->at = in;
            if (!step(l, t)) return PAUSE_REFUSED;
        }
    }
}
