/* Lets a kernel pause at the top of a loop, and go on there in a later dispatch.
 *
 *     i = 0                       place = RUNNING, or the saved site if the dispatch resumes
 *     loop                        if place == RUNNING: i = 0
 *         break if ge i, n   =>   if place == 1: restore i; place = RUNNING
 *         i = add i, 1            if place == RUNNING
 *     end                             loop
 *     store y[0], i                       if fuel < 1: place = 1; break
 *                                         fuel = sub fuel, cost
 *                                         break if ge i, n
 *                                         i = add i, 1
 *                                     end
 *                                 end
 *                                 if place == 1: save i and the site; place = PAUSED
 *                                 if place == RUNNING: store y[0], i
 *
 * Each such loop is a *site*. One register, `place`, is RUNNING, or names the site that the thread is
 * seeking, or is PAUSED. A thread that is not running does nothing but enter the constructs around its site.
 * A paused one has no site, and so falls to the kernel's end. Behind a construct in which only some of a team
 * may pause, the team votes, and if any has paused the rest pause there. So a team is always running, seeking
 * or paused together where it matters. */
#include "bytecode/gpu/large_locals.h"
#include "bytecode/gpu/teams.h"

/* Sites are numbered from 1, in the order of the code. A thread that saves nothing else has FINISHED. */
#define RUNNING 0u
#define FINISHED (UINT32_MAX - 1)
#define PAUSED UINT32_MAX

/* The widest SIMD group of a driver that limits its loops. Lanes that hold no thread go round loops too. */
enum { MOST_LANES = 16 };

typedef struct resumer {
    bc_gpu_lowering *g;
    bc_builder b;
    bc_arena *scratch;
    const bc_inst *insts;
    const uint32_t *partners;
    bc_gpu_mentions *lives; /* for each register */
    uint32_t *sites_before; /* for each instruction and the end */
    uint32_t *charges; /* for each LOOP: the iterations of one trip, if its inner loops make their fewest */
    uint32_t *costs;   /* for each LOOP: the fuel of such a trip, by its instructions; at least its charge */
    bc_ref_list live;  /* the registers assigned before `scanned` that may still be read */
    uint32_t scanned;

    bc_ref place, saved, fuel[BC_TEAMS];
    bc_ref block_start, thread_start; /* in `saved`, where a thread's words lie a workgroup apart */
    uint32_t first_register_word, thread_words;
    uint32_t *resident_at; /* for each array that lives in `saved`: its first word; else 0 */
} resumer;

static bc_team team_of(const bc_inst *construct) {
    return construct->aux & BC_GPU_TEAM_BITS;
}

static uint32_t brief_iterations(const bc_inst *loop) {
    return loop->aux >> BC_GPU_ITERATIONS_SHIFT;
}

static bool spends_fuel(const bc_inst *inst) {
    return inst->op == BC_LOOP && !brief_iterations(inst);
}

static uint32_t end_of(const resumer *r, uint32_t i) {
    return bc_gpu_statement_end(r->insts, r->partners, i);
}

static bool has_sites(const resumer *r, uint32_t first, uint32_t last) {
    return r->sites_before[first] != r->sites_before[last];
}

static uint32_t capped(uint64_t iterations) {
    return iterations < INT32_MAX ? (uint32_t)iterations : INT32_MAX;
}

/* A driver's limit counts the iterations of a whole SIMD group, whose lanes may spend their fuel in different
 * loops. So fuel is divided by the number of ways in which that can happen. */
static void share_fuel(resumer *r, uint32_t count) {
    bool spends[BC_TEAMS] = {false}, nested = false;
    uint32_t own_loops = 0, most_charge = 0;
    for (uint32_t i = 0, outer_end = 0; i < count; i++) {
        const bc_inst *inst = &r->insts[i];
        if (!spends_fuel(inst)) continue;
        spends[team_of(inst)] = true;
        own_loops += !team_of(inst);
        nested |= !team_of(inst) && i < outer_end;
        if (outer_end < r->partners[i]) outer_end = r->partners[i];
        if (most_charge < r->charges[i]) most_charge = r->charges[i];
    }
    bc_gpu_interface *interface = &r->g->interface;
    interface->fuel_shares = (nested || own_loops > MOST_LANES ? MOST_LANES : own_loops) +
                             spends[BC_TEAM_WARP] + spends[BC_TEAM_BLOCK];
    if (!interface->fuel_shares) interface->fuel_shares = 1;
    interface->upkeep = capped(interface->upkeep + (uint64_t)interface->fuel_shares * most_charge);
}

/* A loop that pauses has its site at its LOOP, and a vote its own at the END before it. */
static void survey(resumer *r, uint32_t count) {
    struct {
        bc_team team;
        uint64_t iterations, instructions;
    } open[BC_MAX_LOWERED_NESTING + 1] = {{r->g->team, 0, 0}}, *top = open;
    for (uint32_t i = 0, sites = 0; i < count; r->sites_before[++i] = sites) {
        const bc_inst *inst = &r->insts[i];
        sites += spends_fuel(inst);
        if (inst->op != BC_END) top->instructions++;
        if (inst->op == BC_IF || inst->op == BC_LOOP) {
            top++;
            top->team = team_of(inst);
            top->iterations = inst->op == BC_LOOP;
            top->instructions = 0;
        }
        if (inst->op != BC_END || top == open) continue;
        uint32_t start = r->partners[i], repeats = brief_iterations(&r->insts[start]);
        r->charges[start] = capped(top->iterations);
        top[-1].iterations += (uint64_t)r->charges[start] * (repeats ? repeats : 1);
        uint64_t weight = bc_gpu_weigh(r->g, top->instructions);
        r->costs[start] = capped(weight > top->iterations ? weight : top->iterations);
        /* A loop that spends fuel pays for its own instructions. */
        if (!spends_fuel(&r->insts[start]))
            top[-1].instructions += (uint64_t)capped(top->instructions) * (repeats ? repeats : 1);
        sites += top->team < top[-1].team && r->sites_before[start] != sites;
        top--;
    }
    /* Once for the code outside loops, once to seek, and twice to fall out after a pause. */
    r->g->interface.upkeep = capped(4 * open[0].iterations);
}

/* A register that a loop reads but does not start lives to the loop's end. */
static void extend_lives(resumer *r, uint32_t count) {
    uint32_t loops[BC_MAX_LOWERED_NESTING + 1], depth = 0;
    for (uint32_t i = 0; i < count; i++) {
        const bc_inst *inst = &r->insts[i];
        if (inst->op == BC_LOOP) loops[depth++] = i;
        if (inst->op == BC_END && depth && r->partners[i] == loops[depth - 1]) depth--;
        for (unsigned k = 0; k < inst->src_count; k++) {
            bc_gpu_mentions *life = &r->lives[inst->src[k]];
            uint32_t outer = 0;
            while (outer < depth && loops[outer] < life->first) outer++;
            if (outer < depth && life->last < r->partners[loops[outer]])
                life->last = r->partners[loops[outer]];
        }
    }
}

static void find_live(resumer *r, uint32_t site) {
    for (; r->scanned < site; r->scanned++) {
        const bc_inst *inst = &r->insts[r->scanned];
        for (unsigned k = 0; k < inst->dst_count; k++)
            if (r->lives[inst->dst[k]].first == r->scanned) BC_PUSH(r->scratch, r->live, inst->dst[k]);
    }
    uint32_t kept = 0;
    BC_EACH (const bc_ref, ref, r->live)
        if (r->lives[*ref].last > site) r->live.at[kept++] = *ref;
    r->live.count = kept;
}

static void save(resumer *r, bc_ref value, bc_ref at, uint32_t stride) {
    bc_ref words[2];
    for (unsigned w = 0, count = bc_gpu_split(&r->b, value, words); w < count; w++)
        bc_gpu_write(&r->b, BC_STORE, r->saved, bc_op_int(&r->b, BC_ADD, at, (int64_t)w * stride), 0,
                     words[w]);
}

static bc_ref restored(resumer *r, kvm_scalar type, bc_ref at, uint32_t stride) {
    bc_ref words[2] = {BC_NONE, BC_NONE};
    for (unsigned w = 0; w < bc_gpu_word_count(type); w++)
        words[w] = bc_gpu_read(&r->b, BC_LOAD, r->saved, bc_op_int(&r->b, BC_ADD, at, (int64_t)w * stride), 0,
                               BC_NONE);
    return bc_gpu_join(&r->b, type, words);
}

static void move_registers(resumer *r, bc_ref_list live, bool saving) {
    uint32_t word = r->first_register_word, stride = r->g->threads;
    BC_EACH (const bc_ref, ref, live) {
        kvm_scalar type = bc_scalar_of(r->b.code, *ref);
        bc_ref at = bc_op_int(&r->b, BC_ADD, r->thread_start, (int64_t)word * stride);
        if (saving)
            save(r, *ref, at, stride);
        else
            bc_assign(&r->b, *ref, restored(r, type, at, stride));
        word += bc_gpu_word_count(type);
    }
    if (r->thread_words < word) r->thread_words = word;
    bc_gpu_check_size(r->g);
}

static bc_ref is_at(resumer *r, uint32_t place) {
    return bc_op_int(&r->b, BC_EQ, r->place, place);
}

static void arrive(resumer *r, uint32_t site) {
    bc_if(&r->b, is_at(r, site));
    move_registers(r, r->live, false);
    bc_assign(&r->b, r->place, bc_u32(&r->b, RUNNING));
    bc_end(&r->b);
}

static void pause_at(resumer *r, uint32_t site, bc_ref_list live) {
    move_registers(r, live, true);
    save(r, bc_u32(&r->b, site), r->thread_start, 0);
    bc_assign(&r->b, r->place, bc_u32(&r->b, PAUSED));
}

static bc_ref seeks_in(resumer *r, uint32_t first, uint32_t last) {
    bc_ref offset = bc_op_int(&r->b, BC_SUB, r->place, r->sites_before[first] + 1);
    return bc_op_int(&r->b, BC_LT, offset, r->sites_before[last] - r->sites_before[first]);
}

static void emit_statements(resumer *r, uint32_t first, uint32_t last);

static void spend_fuel(resumer *r, uint32_t start, uint32_t site) {
    bc_builder *b = &r->b;
    bc_ref fuel = r->fuel[team_of(&r->insts[start])];
    bc_if(b, bc_op_int(b, BC_LT, fuel, 1));
    bc_assign(b, r->place, bc_u32(b, site));
    bc_break(b, BC_NONE);
    bc_end(b);
    bc_emit(b, BC_SUB, fuel, fuel, bc_int(b, KVM_I32, r->costs[start]), BC_NONE);
}

/* A thread with no fuel leaves with `place` at the loop's site, and saves its registers behind the loop: some
 * drivers would else go through those stores, masked, on every trip. */
static void emit_loop(resumer *r, uint32_t start) {
    bc_builder *b = &r->b;
    uint32_t end = r->partners[start], site = r->sites_before[start + 1];
    find_live(r, start);
    arrive(r, site);
    bc_ref_list live = r->live;
    live.at = bc_duplicate(r->scratch, live.at, live.count, sizeof *live.at);
    if (has_sites(r, start + 1, end)) {
        bc_loop(b);
        bc_if(b, is_at(r, RUNNING));
        spend_fuel(r, start, site);
        bc_else(b);
        bc_break(b, bc_op1(b, BC_NOT, seeks_in(r, start + 1, end)));
        bc_end(b);
        emit_statements(r, start + 1, end);
    } else {
        bc_if(b, is_at(r, RUNNING));
        bc_loop(b);
        spend_fuel(r, start, site);
        bc_gpu_keep(r->g, &r->insts[start + 1], end - start);
    }
    bc_end(b);
    bc_if(b, is_at(r, site));
    pause_at(r, site, live);
    bc_end(b);
}

static void emit_if(resumer *r, uint32_t start) {
    bc_builder *b = &r->b;
    uint32_t middle = r->partners[start];
    bc_ref running = is_at(r, RUNNING);
    bc_if(b, bc_select(b, running, r->insts[start].src[0], seeks_in(r, start, middle)));
    emit_statements(r, start + 1, middle);
    if (r->insts[middle].op == BC_ELSE) {
        bc_else(b);
        emit_statements(r, middle + 1, r->partners[middle]);
    }
    bc_end(b);
}

static void emit_vote(resumer *r, uint32_t end, bc_team team) {
    bc_builder *b = &r->b;
    uint32_t site = r->sites_before[end + 1];
    find_live(r, end);
    arrive(r, site);
    bc_ref any_paused = bc_gpu_vote(b, team, is_at(r, PAUSED));
    bc_if(b, bc_op2(b, BC_AND, any_paused, is_at(r, RUNNING)));
    pause_at(r, site, r->live);
    bc_end(b);
}

/* Gives a value to what outlives a guard, which would else seem live from the kernel's start. */
static void emit_guarded(resumer *r, uint32_t first, uint32_t last) {
    for (uint32_t i = first; i < last; i++)
        for (unsigned k = 0; k < r->insts[i].dst_count; k++) {
            bc_ref ref = r->insts[i].dst[k];
            if (r->lives[ref].first == i && r->lives[ref].last >= last)
                bc_assign(&r->b, ref, bc_like(&r->b, ref, 0));
        }
    bc_if(&r->b, is_at(r, RUNNING));
    bc_gpu_keep(r->g, &r->insts[first], last - first);
    bc_end(&r->b);
}

static void emit_statements(resumer *r, uint32_t first, uint32_t last) {
    bc_team team = r->g->team;
    if (first) team = team_of(&r->insts[r->insts[first - 1].op == BC_ELSE ? r->partners[last] : first - 1]);
    for (uint32_t i = first, next; i < last; i = next) {
        r->b.loc = r->insts[i].loc;
        for (next = i; next < last && !has_sites(r, next, end_of(r, next));) next = end_of(r, next);
        if (next > i) {
            emit_guarded(r, i, next);
            continue;
        }
        next = end_of(r, i);
        (r->insts[i].op == BC_LOOP ? emit_loop : emit_if)(r, i);
        if (has_sites(r, next - 1, next)) emit_vote(r, next - 1, team);
    }
}

typedef struct array_mover {
    resumer *r;
    bool saving;
    bc_ref start;
    uint32_t stride;
} array_mover;

static uint32_t element_words(const bc_value *array) {
    return array->type.components * bc_gpu_word_count(array->type.scalar);
}

static bc_ref place_of_scalar(bc_builder *b, const array_mover *m, bc_ref array, bc_ref element,
                              unsigned component) {
    bc_value value = b->code->values.at[array];
    bc_ref word = bc_op_int(b, BC_MUL, element, element_words(&value));
    word = bc_op_int(b, BC_ADD, word, (int64_t)component * bc_gpu_word_count(value.type.scalar));
    return bc_op2(b, BC_ADD, m->start, bc_op_int(b, BC_MUL, word, m->stride));
}

/* A small array may stay in registers. */
static bool is_resident(const resumer *r, const bc_value *array) {
    enum { SMALL_WORDS = 32 };
    kvm_scalar type = array->type.scalar;
    return array->kind == BC_LOCAL_ARRAY && bc_gpu_has_large_locals(r->g) &&
           (!bc_is_storage_only(type) || type == KVM_U8 || type == KVM_U16) &&
           array->bits * element_words(array) > SMALL_WORDS;
}

static void move_scalar(bc_builder *b, bc_ref array, bc_ref element, unsigned component, void *context) {
    const array_mover *m = context;
    bc_value value = b->code->values.at[array];
    bc_ref at = place_of_scalar(b, m, array, element, component);
    if (m->saving)
        save(m->r, bc_gpu_read(b, BC_LOAD, array, element, component, BC_NONE), at, m->stride);
    else
        bc_gpu_write(b, BC_STORE, array, element, component,
                     restored(m->r, bc_widened(value.type.scalar), at, m->stride));
}

/* A block's words are its shared arrays, then each thread's place, local arrays and registers. Returns how
 * many the shared arrays take. */
static uint32_t move_arrays(resumer *r, bc_ref_list arrays, bool saving) {
    uint32_t shared_words = 0;
    r->first_register_word = 1;
    BC_EACH (const bc_ref, array, arrays) {
        bc_value value = r->b.code->values.at[*array];
        bool is_shared = value.kind == BC_SHARED_ARRAY;
        uint32_t *words = is_shared ? &shared_words : &r->first_register_word,
                 stride = is_shared ? 1 : r->g->threads;
        array_mover m = {
            r, saving,
            bc_op_int(&r->b, BC_ADD, is_shared ? r->block_start : r->thread_start, (int64_t)*words * stride),
            stride};
        if (is_resident(r, &value)) r->resident_at[*array] = *words;
        uint32_t iterations =
            r->resident_at[*array] ? 0 : bc_gpu_visit_scalars(r->g, &r->b, *array, move_scalar, &m);
        r->g->interface.upkeep = capped((uint64_t)r->g->interface.upkeep + iterations);
        *words += (uint32_t)value.bits * element_words(&value);
    }
    return shared_words;
}

/* Returns the words of the shared arrays. */
static uint32_t emit_start(resumer *r, bc_ref_list arrays) {
    bc_builder *b = &r->b;
    bc_ref fuel = bc_bits(b, KVM_I32, bc_gpu_hidden(r->g, BC_GPU_FUEL, 0, 0));
    for (bc_team team = 0; team < BC_TEAMS; team++) r->fuel[team] = bc_variable(b, fuel);
    r->place = bc_variable(b, bc_u32(b, RUNNING));
    bc_if(b, bc_op_int(b, BC_NE, bc_gpu_hidden(r->g, BC_GPU_RESUMES, 0, 0), 0));
    bc_assign(b, r->place, restored(r, KVM_U32, r->thread_start, 0));
    bc_if(b, is_at(r, FINISHED));
    bc_emit_bare(b, BC_RETURN);
    bc_end(b);
    uint32_t shared_words = move_arrays(r, arrays, false);
    if (shared_words) bc_emit_bare(b, BC_BARRIER);
    bc_end(b);
    save(r, bc_u32(b, FINISHED), r->thread_start, 0);
    return shared_words;
}

static void locate_words(resumer *r, uint32_t shared_words) {
    bc_gpu_lowering *g = r->g;
    uint64_t words = (shared_words + (uint64_t)r->thread_words * g->threads + 1) & ~UINT64_C(1);
    if (words > INT32_MAX) bc_throw(g->arena, KVM_ERROR_UNSUPPORTED);
    g->interface.saved_bytes = words * sizeof(uint32_t);
    bc_gpu_old_code old = bc_gpu_take_code(g);
    bc_builder b = bc_gpu_builder(g);
    bc_ref ids = bc_builtin_value(g->code, BC_BID) + 1, block = ids + 2;
    for (unsigned axis = 2; axis--;)
        block = bc_op2(&b, BC_ADD, bc_op2(&b, BC_MUL, block, bc_gpu_hidden(g, BC_GPU_SLICE_BLOCKS, 0, axis)),
                       ids + axis);
    bc_assign(&b, r->block_start, bc_op_int(&b, BC_MUL, block, (int64_t)words));
    bc_ref offset = bc_op_int(&b, BC_ADD, bc_gpu_thread_number(g, &b), shared_words);
    bc_assign(&b, r->thread_start, bc_op2(&b, BC_ADD, r->block_start, offset));
    bc_gpu_keep(g, old.at, old.count);
}

static void redirect_to_residents(resumer *r) {
    bc_builder *b = &r->b;
    bc_gpu_old_code old = bc_gpu_take_code(r->g);
    for (const bc_inst *inst = old.at; inst < old.at + old.count; inst++) {
        bool is_local = (inst->op == BC_LOAD || inst->op == BC_STORE) &&
                        b->code->values.at[inst->src[0]].kind == BC_LOCAL_ARRAY;
        uint32_t first_word = is_local ? r->resident_at[inst->src[0]] : 0;
        if (!first_word) {
            bc_gpu_keep(r->g, inst, 1);
            continue;
        }
        b->loc = inst->loc;
        array_mover m = {.stride = r->g->threads};
        m.start = bc_op_int(b, BC_ADD, r->thread_start, (int64_t)first_word * m.stride);
        bc_ref at =
            place_of_scalar(b, &m, inst->src[0], bc_to(b, KVM_U32, inst->src[1]), bc_access_component(inst));
        kvm_scalar type = bc_scalar_of(b->code, inst->src[0]);
        if (inst->op == BC_STORE && bc_is_storage_only(type))
            save(r, bc_op_int(b, BC_AND, inst->src[2], type == KVM_U8 ? UINT8_MAX : UINT16_MAX), at,
                 m.stride);
        else if (inst->op == BC_STORE)
            save(r, inst->src[2], at, m.stride);
        else
            bc_assign(b, inst->dst[0], restored(r, bc_scalar_of(b->code, inst->dst[0]), at, m.stride));
    }
}

static void transform(resumer *r, uint32_t count) {
    bc_gpu_lowering *g = r->g;
    bc_ref_list arrays = bc_gpu_own_arrays(g);
    share_fuel(r, count);
    extend_lives(r, count);
    bc_gpu_take_code(g);
    r->saved = bc_gpu_hidden(g, BC_GPU_SAVED, 0, 0);
    r->block_start = bc_temporary(&r->b, KVM_U32);
    r->thread_start = bc_temporary(&r->b, KVM_U32);
    uint32_t shared_words = emit_start(r, arrays);
    emit_statements(r, 0, count);
    bc_if(&r->b, is_at(r, PAUSED));
    if (shared_words) bc_emit_bare(&r->b, BC_BARRIER);
    move_arrays(r, arrays, true);
    bc_gpu_halt(g, &r->b);
    bc_end(&r->b);
    redirect_to_residents(r);
    locate_words(r, shared_words);
}

void bc_gpu_make_resumable(bc_gpu_lowering *g) {
    bc_arena *scratch = bc_arena_child(g->arena);
    uint32_t count = g->code->insts.count;
    resumer r = {.g = g,
                 .b = bc_gpu_builder(g),
                 .scratch = scratch,
                 .insts = g->code->insts.at,
                 .partners = bc_partners(scratch, g->code),
                 .lives = bc_gpu_find_mentions(scratch, g->code),
                 .sites_before = BC_NEW(scratch, uint32_t, count + 1),
                 .resident_at = BC_NEW(scratch, uint32_t, g->code->values.count),
                 .charges = BC_NEW(scratch, uint32_t, count),
                 .costs = BC_NEW(scratch, uint32_t, count)};
    survey(&r, count);
    if (has_sites(&r, 0, count) || bc_gpu_has_large_locals(g)) transform(&r, count);
    bc_arena_free(scratch);
}
