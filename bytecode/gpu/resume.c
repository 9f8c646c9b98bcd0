/* Lets a kernel pause at the top of a loop, and go on there in a later dispatch.
 *
 *     i = 0                       place = RUNNING, or the saved site if the dispatch resumes
 *     loop                        if place == RUNNING: i = 0
 *         break if ge i, n   =>   if place == 1: restore i; place = RUNNING
 *         i = add i, 1            if place == RUNNING
 *     end                             loop
 *     store y[0], i                       if fuel < 1: place = PAUSED + 1; break
 *                                         fuel = sub fuel, cost
 *                                         break if ge i, n
 *                                         i = add i, 1
 *                                     end
 *                                 end
 *                                 if place == PAUSED + 1: save i
 *                                 if place == RUNNING: store y[0], i
 *                                 if place >= PAUSED: save the site
 *
 * Each such loop is a *site*. One register, `place`, is RUNNING, or names the site that the thread is
 * seeking, or the one at which it has PAUSED. A thread that is not running does nothing but enter the
 * constructs around the site that it seeks; a paused one falls to the kernel's end. Behind a construct in
 * which only some of a team may pause, the team votes, and if any has paused the rest pause there. So a team
 * is always running, seeking or paused together where it matters.
 *
 * A register is restored in one place, before all the sites at which it is live, and saved in one place
 * behind them. So the code grows with the sum of the sites and the registers, and not with their product. */
#include "bytecode/gpu/large_locals.h"
#include "bytecode/gpu/teams.h"

#include <stdlib.h>

/* Sites are numbered from 1, in the order of the code. A thread that saves nothing else has FINISHED. */
#define RUNNING 0u
#define PAUSED 0x80000000u
#define FINISHED UINT32_MAX

/* The widest SIMD group of a driver that limits its loops. Lanes that hold no thread go round loops too. */
enum { MOST_LANES = 16 };

/* A register that is live at a run of sites. */
typedef struct survivor {
    bc_ref ref;
    uint32_t first_site, last_site;
    uint32_t words[2];                 /* where a thread saves it */
    struct survivor *next[2], *ending; /* see `moves`; and the next with the same last site */
} survivor;

enum { RESTORE, SAVE };

/* An IF or a LOOP. */
typedef struct construct {
    uint32_t parent, depth;
    uint32_t head;      /* of the statements that it stands among: an IF, an ELSE or a LOOP, plus one; or 0 */
    survivor *moves[2]; /* those restored in front of it, and those saved behind it */
} construct;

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
    construct *constructs;     /* by instruction */
    uint32_t *site_constructs; /* by site */
    bool *is_initialized;      /* for each register: where it is restored */

    bc_ref place, saved, fuel[BC_TEAMS];
    bc_ref block_start, thread_start; /* in `saved`, where a thread's words lie a workgroup apart */
    uint32_t first_register_word, register_words;
    uint32_t *resident_at; /* for each array that lives in `saved`: its first word; else 0 */
} resumer;

static bc_team team_of(const bc_inst *start) {
    return start->aux & BC_GPU_TEAM_BITS;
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
    const uint64_t *sums = bc_gpu_sum_costs(r->scratch, r->g);
    for (uint32_t i = 0, sites = 0; i < count; r->sites_before[++i] = sites) {
        const bc_inst *inst = &r->insts[i];
        sites += spends_fuel(inst);
        if (inst->op != BC_END) top->instructions += sums[i + 1] - sums[i];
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

static void find_constructs(resumer *r, uint32_t count) {
    uint32_t starts[BC_MAX_LOWERED_NESTING + 1] = {0}, heads[BC_MAX_LOWERED_NESTING + 1] = {0}, depth = 0;
    for (uint32_t i = 0; i < count; i++) {
        bc_op op = r->insts[i].op;
        if (op == BC_IF || op == BC_LOOP) {
            r->constructs[i] = (construct){.parent = starts[depth], .depth = depth, .head = heads[depth]};
            starts[++depth] = i;
        }
        if (op == BC_IF || op == BC_LOOP || op == BC_ELSE) heads[depth] = i + 1;
        if (has_sites(r, i, i + 1)) r->site_constructs[r->sites_before[i + 1]] = starts[depth];
        depth -= op == BC_END && depth;
    }
}

/* Its restore and its save go around the nearest statements that stand side by side and hold its sites. */
static void place_moves(resumer *r, survivor *s) {
    uint32_t at[] = {r->site_constructs[s->first_site], r->site_constructs[s->last_site]};
    /* A loop's own site comes before those in it, and a vote behind them. */
    while (r->constructs[at[RESTORE]].head != r->constructs[at[SAVE]].head) {
        uint32_t *deeper = &at[r->constructs[at[SAVE]].depth > r->constructs[at[RESTORE]].depth];
        *deeper = r->constructs[*deeper].parent;
    }
    for (unsigned move = RESTORE; move <= SAVE; move++) {
        s->next[move] = r->constructs[at[move]].moves[move];
        r->constructs[at[move]].moves[move] = s;
    }
    r->is_initialized[s->ref] = r->lives[s->ref].first > at[RESTORE];
}

static int compare_survivors(const void *left, const void *right) {
    const survivor *a = left, *b = right;
    if (a->first_site != b->first_site) return a->first_site < b->first_site ? -1 : 1;
    if (a->last_site != b->last_site) return a->last_site < b->last_site ? -1 : 1;
    return (a->ref > b->ref) - (a->ref < b->ref);
}

static unsigned word_count(const resumer *r, const survivor *s) {
    return bc_gpu_word_count(bc_scalar_of(r->b.code, s->ref));
}

/* Registers that share no site may share words. They come in the order of their first sites. */
static void assign_words(resumer *r, survivor *survivors, uint32_t count, uint32_t sites) {
    survivor **endings = BC_NEW(r->scratch, survivor *, sites + 1);
    BC_LIST(uint32_t) spare = {0};
    uint32_t ended = 0;
    for (survivor *s = survivors; s < survivors + count; s++) {
        for (; ended < s->first_site; ended++)
            for (const survivor *dead = endings[ended]; dead; dead = dead->ending)
                for (unsigned w = 0; w < word_count(r, dead); w++) BC_PUSH(r->scratch, spare, dead->words[w]);
        for (unsigned w = 0; w < word_count(r, s); w++)
            s->words[w] = spare.count ? spare.at[--spare.count] : r->register_words++;
        s->ending = endings[s->last_site];
        endings[s->last_site] = s;
    }
}

static void find_survivors(resumer *r, uint32_t count) {
    BC_LIST(survivor) all = {0};
    for (uint32_t i = 0; i < count; i++)
        for (unsigned k = 0; k < r->insts[i].dst_count; k++) {
            bc_ref ref = r->insts[i].dst[k];
            bc_gpu_mentions life = r->lives[ref];
            if (life.first != i || !has_sites(r, i, life.last)) continue;
            survivor s = {
                .ref = ref, .first_site = r->sites_before[i] + 1, .last_site = r->sites_before[life.last]};
            BC_PUSH(r->scratch, all, s);
        }
    if (!all.count) return;
    qsort(all.at, all.count, sizeof *all.at, compare_survivors);
    assign_words(r, all.at, all.count, r->sites_before[count]);
    for (uint32_t k = all.count; k--;) place_moves(r, &all.at[k]);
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

static bc_ref is_at(resumer *r, uint32_t place) {
    return bc_op_int(&r->b, BC_EQ, r->place, place);
}

static bc_ref is_within(resumer *r, uint32_t first_place, uint32_t count) {
    if (count == 1) return is_at(r, first_place);
    return bc_op_int(&r->b, BC_LT, bc_op_int(&r->b, BC_SUB, r->place, first_place), count);
}

static bc_ref is_paused(resumer *r) {
    return bc_op2(&r->b, BC_LE, bc_u32(&r->b, PAUSED), r->place);
}

static bc_ref seeks_in(resumer *r, uint32_t first, uint32_t last) {
    return is_within(r, r->sites_before[first] + 1, r->sites_before[last] - r->sites_before[first]);
}

static void move_register(resumer *r, const survivor *s, unsigned move) {
    bc_builder *b = &r->b;
    bc_ref words[2] = {BC_NONE, BC_NONE};
    if (move == SAVE) bc_gpu_split(b, s->ref, words);
    for (unsigned w = 0; w < word_count(r, s); w++) {
        int64_t word = (int64_t)r->first_register_word + s->words[w];
        bc_ref at = bc_op_int(b, BC_ADD, r->thread_start, word * r->g->threads);
        if (move == SAVE)
            bc_gpu_write(b, BC_STORE, r->saved, at, 0, words[w]);
        else
            words[w] = bc_gpu_read(b, BC_LOAD, r->saved, at, 0, BC_NONE);
    }
    if (move == RESTORE) bc_assign(b, s->ref, bc_gpu_join(b, bc_scalar_of(b->code, s->ref), words));
}

static bool has_same_sites(const survivor *a, const survivor *b) {
    return a->first_site == b->first_site && a->last_site == b->last_site;
}

static void emit_moves(resumer *r, uint32_t start, unsigned move) {
    const survivor *s = r->constructs[start].moves[move];
    for (const survivor *t = s; t && move == RESTORE; t = t->next[move])
        if (r->is_initialized[t->ref]) bc_assign(&r->b, t->ref, bc_like(&r->b, t->ref, 0));
    while (s) {
        const survivor *first = s;
        bc_if(&r->b,
              is_within(r, (move == SAVE ? PAUSED : 0) + s->first_site, s->last_site - s->first_site + 1));
        for (; s && has_same_sites(s, first); s = s->next[move]) move_register(r, s, move);
        bc_end(&r->b);
    }
    bc_gpu_check_size(r->g);
}

static void move_if(resumer *r, bc_ref condition, uint32_t place) {
    bc_emit(&r->b, BC_SELECT, r->place, condition, bc_u32(&r->b, place), r->place);
}

static void emit_statements(resumer *r, uint32_t first, uint32_t last);

static void spend_fuel(resumer *r, uint32_t start, uint32_t site) {
    bc_builder *b = &r->b;
    bc_ref fuel = r->fuel[team_of(&r->insts[start])];
    bc_if(b, bc_op_int(b, BC_LT, fuel, 1));
    bc_assign(b, r->place, bc_u32(b, PAUSED + site));
    bc_break(b, BC_NONE);
    bc_end(b);
    bc_emit(b, BC_SUB, fuel, fuel, bc_int(b, KVM_I32, r->costs[start]), BC_NONE);
}

/* A thread with no fuel leaves, and saves its registers behind the loop: some drivers would else go through
 * those stores, masked, on every trip. */
static void emit_loop(resumer *r, uint32_t start) {
    bc_builder *b = &r->b;
    uint32_t end = r->partners[start], site = r->sites_before[start + 1];
    move_if(r, is_at(r, site), RUNNING);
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
    move_if(r, is_at(r, site), RUNNING);
    bc_ref any_paused = bc_gpu_vote(b, team, is_paused(r));
    move_if(r, bc_op2(b, BC_AND, any_paused, is_at(r, RUNNING)), PAUSED + site);
}

/* Gives a value to what outlives a guard, which would else seem live from the kernel's start. */
static void emit_guarded(resumer *r, uint32_t first, uint32_t last) {
    for (uint32_t i = first; i < last; i++)
        for (unsigned k = 0; k < r->insts[i].dst_count; k++) {
            bc_ref ref = r->insts[i].dst[k];
            if (r->lives[ref].first == i && r->lives[ref].last >= last && !r->is_initialized[ref])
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
        emit_moves(r, i, RESTORE);
        (r->insts[i].op == BC_LOOP ? emit_loop : emit_if)(r, i);
        if (has_sites(r, next - 1, next)) emit_vote(r, next - 1, team);
        emit_moves(r, i, SAVE);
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
    uint64_t thread_words = (uint64_t)r->first_register_word + r->register_words;
    uint64_t words = (shared_words + thread_words * g->threads + 1) & ~UINT64_C(1);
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
    find_constructs(r, count);
    find_survivors(r, count);
    bc_gpu_take_code(g);
    r->saved = bc_gpu_hidden(g, BC_GPU_SAVED, 0, 0);
    r->block_start = bc_temporary(&r->b, KVM_U32);
    r->thread_start = bc_temporary(&r->b, KVM_U32);
    uint32_t shared_words = emit_start(r, arrays);
    emit_statements(r, 0, count);
    bc_if(&r->b, is_paused(r));
    save(r, bc_op_int(&r->b, BC_SUB, r->place, PAUSED), r->thread_start, 0);
    if (shared_words) bc_emit_bare(&r->b, BC_BARRIER);
    move_arrays(r, arrays, true);
    bc_gpu_halt(g, &r->b, BC_GPU_PAUSED);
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
                 .constructs = BC_NEW(scratch, construct, count),
                 .site_constructs = BC_NEW(scratch, uint32_t, count + 1),
                 .is_initialized = BC_NEW(scratch, bool, g->code->values.count),
                 .resident_at = BC_NEW(scratch, uint32_t, g->code->values.count),
                 .charges = BC_NEW(scratch, uint32_t, count),
                 .costs = BC_NEW(scratch, uint32_t, count)};
    survey(&r, count);
    if (has_sites(&r, 0, count) || bc_gpu_has_large_locals(g)) transform(&r, count);
    bc_arena_free(scratch);
}
