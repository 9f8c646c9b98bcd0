/* Gives each value of a lowered kernel its lanes in the frame, and makes the steps. */
#include "exec_cpu/check/program.h"

typedef const bc_inst *instruction;

typedef struct planner {
    bc_arena *arena;
    chk_program *program;
    const bc_code *code;
    const uint32_t *assignments, *partners;
    uint32_t *last_needed; /* for each value, an instruction */
    bool *is_placed;
    /* For each value, the instruction that its last assignment so far took its bits from, before they were
     * copied, widened, or split from or joined to another word. */
    instruction *sources;
    BC_LIST(uint32_t) free_offsets;
} planner;

static void place(planner *p, bc_ref ref, bool varies) {
    chk_program *program = p->program;
    chk_operand *operand = &program->operands[ref];
    p->is_placed[ref] = true;
    operand->varies = varies ? UINT32_MAX : 0;
    if (varies && p->free_offsets.count) {
        operand->offset = p->free_offsets.at[--p->free_offsets.count];
        return;
    }
    if (program->frame_lanes > UINT32_MAX) bc_throw(p->arena, KVM_ERROR_MEMORY);
    operand->offset = (uint32_t)program->frame_lanes;
    program->frame_lanes += (size_t)CHK_WARP * (varies ? program->warps : 1);
}

/* Everything but the registers that instructions assign. */
static void place_inputs(planner *p) {
    chk_program *program = p->program;
    BC_RESERVE(p->arena, program->arrays, p->code->params.count);
    for (bc_ref ref = 0; ref < p->code->values.count; ref++) {
        const bc_value *value = &p->code->values.at[ref];
        if (value->type.rank) {
            program->operands[ref].offset = program->arrays.count;
            p->is_placed[ref] = true;
            BC_PUSH(p->arena, program->arrays, (chk_array){.value = ref, .param = BC_NONE});
        } else if (p->assignments[ref] == BC_NEVER_ASSIGNED && !bc_component_count(value->type)) {
            place(p, ref, value->kind == BC_BUILTIN && value->bits != BC_GDIM);
        }
    }
    BC_EACH (const bc_ref, ref, p->code->params)
        if (bc_type_of(p->code, *ref).rank)
            program->arrays.at[program->operands[*ref].offset].param =
                bc_find_param(program->kernel, *ref).param;
}

static bc_ref operand_at(const bc_inst *inst, unsigned k) {
    return k < inst->dst_count ? inst->dst[k] : inst->src[k - inst->dst_count];
}

/* A register is needed up to its last mention, and throughout a loop that it comes into from outside. No
 * other is carried from one trip to the next, since the first trip would read it unassigned. */
static void find_lifetimes(planner *p, bc_arena *scratch) {
    uint32_t *first = BC_NEW(scratch, uint32_t, p->code->values.count); /* plus one */
    uint32_t loops[BC_MAX_LOWERED_NESTING + 1], depth = 0;
    for (uint32_t i = 0; i < p->code->insts.count; i++) {
        const bc_inst *inst = &p->code->insts.at[i];
        if (inst->op == BC_LOOP) loops[depth++] = i;
        if (depth && p->partners[loops[depth - 1]] == i) depth--;
        for (unsigned k = 0; k < (unsigned)inst->dst_count + inst->src_count; k++) {
            bc_ref ref = operand_at(inst, k);
            if (!first[ref]) first[ref] = i + 1;
            uint32_t outermost = 0;
            while (outermost < depth && loops[outermost] < first[ref]) outermost++;
            p->last_needed[ref] = outermost < depth ? p->partners[loops[outermost]] : i;
        }
    }
}

static bool is_invariant(const planner *p, const bc_inst *inst) {
    if (!bc_op_is(inst->op, BC_IS_PURE) || p->assignments[inst->dst[0]] == BC_ASSIGNED_OFTEN) return false;
    /* Converting a NaN is a finding only where a thread comes to it. */
    if ((inst->op == BC_TO || inst->op == BC_BITS) && bc_is_float(bc_scalar_of(p->code, inst->src[0])))
        return false;
    for (unsigned k = 0; k < inst->src_count; k++)
        if (!p->is_placed[inst->src[k]] || p->program->operands[inst->src[k]].varies) return false;
    return true;
}

static void place_registers(planner *p, bc_arena *scratch) {
    const bc_code *code = p->code;
    /* For each instruction, a list of the registers whose lanes are free after it. The links are plus one. */
    bc_ref *ending = BC_NEW(scratch, bc_ref, code->insts.count),
           *next = BC_NEW(scratch, bc_ref, code->values.count);
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        bool varies = !(p->program->steps[i].is_invariant = is_invariant(p, inst));
        for (unsigned k = 0; k < (unsigned)inst->dst_count + inst->src_count; k++) {
            bc_ref ref = operand_at(inst, k);
            if (p->is_placed[ref]) continue;
            place(p, ref, varies);
            if (!varies) continue;
            next[ref] = ending[p->last_needed[ref]];
            ending[p->last_needed[ref]] = ref + 1;
        }
        for (bc_ref link = ending[i]; link; link = next[link - 1])
            BC_PUSH(scratch, p->free_offsets, p->program->operands[link - 1].offset);
    }
}

static void link_flow(planner *p) {
    uint32_t closers[BC_MAX_LOWERED_NESTING + 1] = {p->code->insts.count}, depth = 0;
    chk_step *steps = p->program->steps;
    for (uint32_t i = 0; i < p->code->insts.count; i++) {
        bc_op op = p->code->insts.at[i].op;
        depth += op == BC_IF || op == BC_LOOP;
        if (op == BC_IF || op == BC_LOOP || op == BC_ELSE) closers[depth] = p->partners[i];
        steps[i].depth = op == BC_BREAK || op == BC_CONTINUE ? steps[p->partners[i]].depth : (uint8_t)depth;
        if (op == BC_END) steps[i].opener = p->partners[i];
        depth -= op == BC_END;
        steps[i].closer = closers[depth];
    }
}

static bool holds_words(const planner *p, bc_ref array) {
    uint32_t param = p->program->arrays.at[p->program->operands[array].offset].param;
    const kvm_binding *binding =
        param == BC_NONE ? NULL : p->program->kernel->function->params.at[param].binding;
    return binding && !binding->is_packed;
}

static bool is_mask_of_half(const bc_code *code, bc_ref ref) {
    return bc_is_constant(code, ref) && code->values.at[ref].bits == UINT16_MAX;
}

static void note_source(planner *p, const chk_step *step) {
    const bc_inst *inst = step->inst;
    bc_op op = inst->op;
    bool moves_bits = op == BC_COPY || op == BC_TO || op == BC_BITS || op == BC_SHR || op == BC_SHL ||
                      op == BC_OR || (op == BC_AND && is_mask_of_half(p->code, inst->src[1]));
    if (inst->dst_count)
        p->sources[inst->dst[0]] = moves_bits && bc_is_int(step->type) ? p->sources[inst->src[0]] : inst;
}

/* A shader's block of words holds its floats as integers, so the casts stand for the floats' accesses. */
static void find_word_casts(planner *p, chk_step *step) {
    const bc_inst *inst = step->inst;
    unsigned values = bc_op_is(inst->op, BC_IS_ACCESS) ? bc_access_value_count(inst->op) : 0;
    if (inst->op == BC_UNPACK_F16 || (inst->op == BC_BITS && bc_is_float(step->result))) {
        const bc_inst *from = p->sources[inst->src[0]];
        if (from && bc_op_is(from->op, BC_IS_ACCESS) && holds_words(p, from->src[0])) step->word = from;
    } else if (values && holds_words(p, inst->src[0])) {
        const bc_inst *from = p->sources[inst->src[1 + values]];
        if (!from || (from->op != BC_BITS && from->op != BC_PACK_F16)) return;
        chk_step *cast = &p->program->steps[from - p->code->insts.at];
        cast->word = inst;
        cast->follows_nans = true;
    }
}

/* A NaN keeps its note on the way to an integer and straight back. Arithmetic on halves is made of that. */
static void find_round_trip(planner *p, chk_step *step) {
    bc_op op = step->inst->op;
    if ((op != BC_BITS && op != BC_UNPACK_F16) || !bc_is_int(step->type) || !step->follows_nans) return;
    uint32_t at = p->assignments[step->inst->src[0]];
    if (at >= (size_t)(step - p->program->steps)) return;
    chk_step *first = &p->program->steps[at];
    if (first->inst->op != (op == BC_BITS ? BC_BITS : BC_PACK_F16) || first->type != step->result) return;
    first->follows_nans = first->is_round_trip = step->is_round_trip = true;
}

static void note_access(planner *p, chk_step *step) {
    chk_array *array = &p->program->arrays.at[step->array];
    bc_op op = step->inst->op;
    unsigned count = 2 + bc_access_value_count(op);
    step->is_partial = step->inst->src_count > count;
    if (step->is_partial) step->mask = p->program->operands[step->inst->src[count]];
    array->has_partial_accesses |= step->is_partial;
    array->has_loads |= op == BC_LOAD;
    array->has_stores |= op == BC_STORE;
    array->has_atomic_writes |= bc_op_is(op, BC_IS_ATOMIC) && op != BC_ATOMIC_LOAD;
    p->program->has_atomic_writes |= array->has_atomic_writes;
    p->program->has_atomic_results |= bc_op_is(op, BC_IS_ATOMIC) && step->inst->dst_count;
    step->site = p->program->sites.count;
    BC_PUSH(p->arena, p->program->sites, step);
}

static void fill_step(planner *p, chk_step *step, const bc_inst *inst) {
    chk_program *program = p->program;
    bc_op op = inst->op;
    step->inst = inst;
    for (unsigned k = 0; k < inst->src_count && k < BC_COUNT(step->src); k++)
        step->src[k] = program->operands[inst->src[k]];
    if (inst->src_count) step->type = bc_scalar_of(p->code, inst->src[op == BC_SELECT ? 2 : 0]);
    if (inst->dst_count) step->dst = program->operands[inst->dst[0]];
    if (inst->dst_count) step->result = bc_scalar_of(p->code, inst->dst[0]);
    bool converts = op == BC_TO && bc_is_float(step->type) && bc_is_int(step->result);
    step->follows_nans = inst->origin != CHK_INSIDE_MATH && (converts || bc_is_float(step->result));

    bool declares = op == BC_SHARED || op == BC_LOCAL;
    step->array = declares ? step->dst.offset : step->src[0].offset;
    if (declares) program->arrays.at[step->array].declaration = inst;
    if (bc_op_is(op, BC_IS_ACCESS)) note_access(p, step);
    if (bc_can_eval(op)) step->operation = chk_find_operation(op, step->type, step->result);
    program->has_warp_syncs |= op == BC_WARP_SYNC;
    program->has_fences |= op == BC_FENCE;
}

const chk_program *chk_new_program(bc_arena *arena, const bc_kernel *kernel) {
    const bc_code *code = &kernel->code;
    bc_arena *scratch = bc_arena_child(arena);
    chk_program *program = BC_NEW(arena, chk_program, 1);
    uint32_t threads = bc_block_threads(kernel->function);
    *program = (chk_program){.kernel = kernel,
                             .threads = threads,
                             .warps = (threads - 1) / CHK_WARP + 1,
                             .frame_lanes = CHK_WARP, /* for the operands that a step does not have */
                             .operands = BC_NEW(arena, chk_operand, code->values.count),
                             .steps = BC_NEW(arena, chk_step, code->insts.count)};
    planner p = {.arena = arena,
                 .program = program,
                 .code = code,
                 .assignments = bc_find_assignments(scratch, code),
                 .partners = bc_partners(scratch, code),
                 .last_needed = BC_NEW(scratch, uint32_t, code->values.count),
                 .sources = BC_NEW(scratch, instruction, code->values.count),
                 .is_placed = BC_NEW(scratch, bool, code->values.count)};
    place_inputs(&p);
    find_lifetimes(&p, scratch);
    place_registers(&p, scratch);
    link_flow(&p);
    for (uint32_t i = 0; i < code->insts.count; i++) {
        fill_step(&p, &program->steps[i], &code->insts.at[i]);
        find_word_casts(&p, &program->steps[i]);
        find_round_trip(&p, &program->steps[i]);
        note_source(&p, &program->steps[i]);
    }
    bc_arena_free(scratch);
    return program;
}
