/* Gives each value its place in the frame. Registers are reused as soon as they are dead, and most recently
 * freed first, to keep the frame in the L1 cache. */
#include "exec_cpu/interp/compiler.h"

typedef struct span_finder {
    const cpu_compiler *c;
    cpu_span *spans;
    uint32_t loops[BC_MAX_LOWERED_NESTING], depth;
    uint32_t *first_loops; /* for each home: the innermost LOOP round its first mention */
    uint32_t *outer_loops; /* for each LOOP: the one round it */
} span_finder;

static void mention(span_finder *f, bc_ref value, uint32_t i) {
    bc_ref home = f->c->homes[value];
    cpu_span *span = &f->spans[home];
    if (span->last == BC_NONE) {
        *span = (cpu_span){i, i};
        f->first_loops[home] = f->depth ? f->loops[f->depth - 1] : BC_NONE;
    }
    /* Lanes that have left a loop hold their values through all of its later trips. */
    for (uint32_t *loop = &f->first_loops[home]; *loop != BC_NONE && f->c->partners[*loop] < i;
         *loop = f->outer_loops[*loop])
        span->first = *loop;
    uint32_t last = i;
    for (uint32_t depth = f->depth; depth && f->loops[depth - 1] > span->first; depth--)
        last = f->c->partners[f->loops[depth - 1]];
    if (last > span->last) span->last = last;
}

cpu_span *cpu_find_spans(const cpu_compiler *c) {
    const bc_code *code = c->code;
    span_finder f = {.c = c,
                     .spans = BC_NEW(c->scratch, cpu_span, code->values.count),
                     .first_loops = BC_NEW(c->scratch, uint32_t, code->values.count),
                     .outer_loops = BC_NEW(c->scratch, uint32_t, code->insts.count)};
    for (bc_ref v = 0; v < code->values.count; v++) f.spans[v].last = BC_NONE;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        const cpu_choice *choice = &c->choices[i];
        if (inst->op == BC_LOOP) {
            f.outer_loops[i] = f.depth ? f.loops[f.depth - 1] : BC_NONE;
            f.loops[f.depth++] = i;
        }
        if (f.depth && c->partners[f.loops[f.depth - 1]] == i) f.depth--;
        if (choice->fate == CPU_ABSORBED) continue;
        for (unsigned k = 0; k < inst->dst_count; k++) mention(&f, inst->dst[k], i);
        for (unsigned k = 0; k < inst->src_count; k++)
            if (choice->absorbed == BC_NONE || k != 1) mention(&f, inst->src[k], i);
        for (unsigned k = 0; choice->absorbed != BC_NONE && k < 2; k++)
            mention(&f, code->insts.at[choice->absorbed].src[k], i);
    }
    return f.spans;
}

cpu_operand cpu_constant(cpu_compiler *c, cpu_operand *made, kvm_scalar type, uint64_t bits) {
    if (made->offset) return *made;
    *made = cpu_reserve_register(c->program, type, false);
    cpu_add_input(
        c->program,
        (cpu_input){.kind = CPU_INPUT_CONSTANT, .type = type, .offset = made->offset, .bits = bits});
    return *made;
}

static void supply(cpu_compiler *c, bc_ref v) {
    cpu_program *program = c->program;
    const bc_value *value = &c->code->values.at[v];
    cpu_input input = {.type = value->type.scalar, .offset = c->offsets[v], .bits = value->bits};
    uint32_t assignment = c->assignments[v];
    if (value->kind == BC_CONSTANT) {
        input.kind = CPU_INPUT_CONSTANT;
    } else if (value->kind == BC_SHARED_ARRAY || value->kind == BC_LOCAL_ARRAY) {
        input.kind = CPU_INPUT_OWN_ARRAY;
        input.param = cpu_reserve_own_array(program, value);
    } else if (value->kind == BC_BUILTIN && value->bits != BC_GDIM) {
        cpu_add_coordinate(c, value, (cpu_operand){input.offset, c->lanes.varies[v] ? UINT32_MAX : 0});
        return;
    } else if (assignment == BC_NEVER_ASSIGNED) {
        input = cpu_launch_input(program->kernel, v, input.offset);
    } else if (c->choices[assignment].fate == CPU_INPUT) {
        input = cpu_length_input(program->kernel, &c->code->insts.at[assignment], input.offset);
    } else {
        return;
    }
    cpu_add_input(program, input);
}

static bool is_reused(const cpu_compiler *c, bc_ref v) {
    return !c->fixed[v] && bc_is_register(c->code, v);
}

enum { SIZE_CLASSES = 6 };

static unsigned size_class(const cpu_compiler *c, bc_ref v) {
    kvm_scalar type = bc_scalar_of(c->code, v);
    return 3u * c->lanes.varies[v] + (type == KVM_BOOL ? 0 : bc_is_64(type) ? 2 : 1);
}

/* Linear scan. A result may take the register of an operand that dies at its instruction. */
static void reuse_registers(cpu_compiler *c, const cpu_span *spans) {
    uint32_t count = c->code->insts.count, values = c->code->values.count;
    /* Lists of values, plus one, for each instruction. */
    uint32_t *starting = BC_NEW(c->scratch, uint32_t, count),
             *ending = BC_NEW(c->scratch, uint32_t, count + 1);
    uint32_t *next_starting = BC_NEW(c->scratch, uint32_t, values),
             *next_ending = BC_NEW(c->scratch, uint32_t, values);
    for (bc_ref v = 0; v < values; v++) {
        if (spans[v].last == BC_NONE || !is_reused(c, v) || c->unstored[v]) continue;
        uint32_t end = spans[v].last > spans[v].first ? spans[v].last : spans[v].first + 1;
        next_starting[v] = starting[spans[v].first];
        next_ending[v] = ending[end];
        starting[spans[v].first] = ending[end] = v + 1;
    }
    BC_LIST(uint32_t) spare[SIZE_CLASSES] = {{0}};
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t v = ending[i]; v--; v = next_ending[v])
            BC_PUSH(c->scratch, spare[size_class(c, v)], c->offsets[v]);
        for (uint32_t v = starting[i]; v--; v = next_starting[v]) {
            unsigned k = size_class(c, v);
            c->offsets[v] =
                spare[k].count
                    ? spare[k].at[--spare[k].count]
                    : cpu_reserve_register(c->program, bc_scalar_of(c->code, v), c->lanes.varies[v]).offset;
        }
    }
}

uint32_t cpu_allocate(cpu_compiler *c) {
    const cpu_span *spans = cpu_find_spans(c);
    c->offsets = BC_NEW(c->scratch, uint32_t, c->code->values.count);
    reuse_registers(c, spans);
    uint32_t busy_bytes = c->program->frame_size;
    for (bc_ref v = 0; v < c->code->values.count; v++) {
        if (spans[v].last == BC_NONE || is_reused(c, v)) continue;
        kvm_type type = bc_type_of(c->code, v);
        c->offsets[v] = type.rank ? cpu_reserve(c->program, sizeof(cpu_array))
                                  : cpu_reserve_register(c->program, type.scalar, c->lanes.varies[v]).offset;
        supply(c, v);
    }
    return busy_bytes;
}
