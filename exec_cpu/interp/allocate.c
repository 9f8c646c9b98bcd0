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

uint32_t cpu_reserve(cpu_compiler *c, uint64_t size) {
    enum { ALIGNMENT = 64 };
    uint32_t offset = c->program->frame_size;
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size > INT32_MAX - offset) bc_throw(c->arena, KVM_ERROR_MEMORY);
    c->program->frame_size += (uint32_t)size;
    return offset;
}

cpu_operand cpu_reserve_register(cpu_compiler *c, kvm_scalar type, bool varies) {
    uint64_t lanes = varies ? (c->program->layout.lanes + CHAIN_LANES - 1) / CHAIN_LANES * CHAIN_LANES : WARP;
    return (cpu_operand){cpu_reserve(c, type == KVM_BOOL ? lanes / 8 : lanes * bc_scalar_size(type)),
                         varies ? UINT32_MAX : 0};
}

cpu_operand cpu_constant(cpu_compiler *c, cpu_operand *made, kvm_scalar type, uint64_t bits) {
    if (made->offset) return *made;
    *made = cpu_reserve_register(c, type, false);
    BC_PUSH(c->arena, c->program->inputs,
            (cpu_input){.kind = CPU_INPUT_CONSTANT, .type = type, .offset = made->offset, .bits = bits});
    return *made;
}

static void add_input(cpu_compiler *c, bc_ref value, cpu_input input) {
    input.type = bc_scalar_of(c->code, value);
    input.offset = c->offsets[value];
    BC_PUSH(c->arena, c->program->inputs, input);
}

uint32_t cpu_reserve_own_array(cpu_compiler *c, const bc_value *array) {
    uint32_t size = (uint32_t)array->bits * bc_element_size(array->type);
    cpu_region region = array->kind == BC_SHARED_ARRAY ? (cpu_region){.size = size}
                                                       : (cpu_region){.size_per_warp = size * WARP};
    region.offset =
        cpu_reserve(c, region.size + (uint64_t)region.size_per_warp * (c->program->layout.lanes / WARP));
    BC_PUSH(c->arena, c->program->regions, region);
    return region.offset;
}

cpu_input cpu_length_input(const cpu_compiler *c, const bc_inst *len, uint32_t offset) {
    uint32_t param = bc_find_param(c->program->kernel, len->src[0]).param;
    return (cpu_input){
        .kind = CPU_INPUT_LENGTH, .type = KVM_U32, .offset = offset, .param = param, .detail = len->aux};
}

static void add_param(cpu_compiler *c, bc_ref v) {
    bc_param_part part = bc_find_param(c->program->kernel, v);
    unsigned rank = bc_type_of(c->code, v).rank;
    add_input(c, v,
              (cpu_input){.kind = rank ? CPU_INPUT_ARRAY : CPU_INPUT_SCALAR,
                          .param = part.param,
                          .detail = rank ? rank : part.component});
}

static void supply(cpu_compiler *c, bc_ref v) {
    const bc_value *value = &c->code->values.at[v];
    switch ((bc_value_kind)value->kind) {
    case BC_CONSTANT: add_input(c, v, (cpu_input){.kind = CPU_INPUT_CONSTANT, .bits = value->bits}); break;
    case BC_SHARED_ARRAY:
    case BC_LOCAL_ARRAY:
        add_input(c, v,
                  (cpu_input){.kind = CPU_INPUT_OWN_ARRAY,
                              .param = cpu_reserve_own_array(c, value),
                              .bits = value->bits});
        break;
    case BC_TABLE: {
        const bc_table *table = &c->program->kernel->module->tables.at[value->bits];
        add_input(c, v,
                  (cpu_input){.kind = CPU_INPUT_TABLE,
                              .data = table->data,
                              .bits = table->size / bc_element_size(table->type)});
        break;
    }
    case BC_BUILTIN:
        if (value->bits == BC_GDIM)
            add_input(c, v, (cpu_input){.kind = CPU_INPUT_GDIM, .detail = value->part - 1u});
        else
            cpu_add_coordinate(c, value, (cpu_operand){c->offsets[v], c->lanes.varies[v] ? UINT32_MAX : 0});
        break;
    case BC_REGISTER:
        if (c->assignments[v] == BC_NEVER_ASSIGNED)
            add_param(c, v);
        else if (c->choices[c->assignments[v]].fate == CPU_INPUT)
            add_input(c, v, cpu_length_input(c, &c->code->insts.at[c->assignments[v]], 0));
    }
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
                spare[k].count ? spare[k].at[--spare[k].count]
                               : cpu_reserve_register(c, bc_scalar_of(c->code, v), c->lanes.varies[v]).offset;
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
        c->offsets[v] = type.rank ? cpu_reserve(c, sizeof(cpu_array))
                                  : cpu_reserve_register(c, type.scalar, c->lanes.varies[v]).offset;
        supply(c, v);
    }
    if (bc_runs_pass(c->target, "tallies")) cpu_find_tallies(c);
    return busy_bytes;
}
