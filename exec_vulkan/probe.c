/* Each probe is a kernel with one array. It reads its operands from there, so that the driver cannot know
 * them, and leaves its results beside them. */
#include "exec_vulkan/probe.h"

#include "bytecode/builder.h"
#include "bytecode/eval.h"
#include "exec_vulkan/spirv/spirv.h"

typedef struct prober {
    vk_connection *c;
    vk_stream *s;
    vk_span *memory;
    vk_findings *findings;
    kvm_error *error;
    bc_arena *arena;
    bc_code code;
    bc_builder b;
    bc_ref array;
} prober;

enum { VISITS, BEHIND_BRANCH, BEHIND_LOOP, SHUFFLED, WARP_RESULTS };
enum { WARP_THREADS = 2 * BC_WARP_SIZE, MAX_WORDS = WARP_THREADS * WARP_RESULTS };

static void begin_kernel(prober *p, kvm_scalar type) {
    p->code = (bc_code){.arena = p->arena};
    p->b = (bc_builder){.code = &p->code};
    p->array = bc_add_register(&p->code, (kvm_type){type, 1, 1, KVM_INOUT}, NULL);
    BC_PUSH(p->arena, p->code.params, p->array);
}

static bc_ref u32(prober *p, uint32_t value) {
    return bc_constant(&p->code, KVM_U32, value);
}

static bc_ref get(prober *p, uint32_t index) {
    bc_ref value = bc_temporary(&p->b, bc_scalar_of(&p->code, p->array));
    bc_emit(&p->b, BC_LOAD, value, p->array, u32(p, index), BC_NONE);
    return value;
}

static void put(prober *p, bc_ref index, bc_ref value) {
    bc_emit(&p->b, BC_STORE, BC_NONE, p->array, index, value);
}

/* One workgroup, with warps if it has many threads, on a copy of `data`, which is then read back. */
static void run_kernel(prober *p, uint32_t threads, void *data, size_t size) {
    vks_profile plain = p->findings->profile;
    plain.misfolds = false;
    vks_source source = {.code = &p->code,
                         .inputs = &(bc_gpu_input){0},
                         .threads = threads,
                         .uses_warps = threads > 1,
                         .is_probe = true};
    vks_words words = vks_translate(p->arena, &source, &plain, p->error);
    vk_place place = vk_place_in(p->memory, 0);
    vk_use use = {vk_address(place), size, true};
    vk_dispatch dispatch = {.arguments = &use.address,
                            .argument_bytes = sizeof use.address,
                            .groups = (const uint32_t[]){1, 1, 1},
                            .uses = &use,
                            .use_count = 1};
    vk_pipeline_source code = {.words = words.at, .word_count = words.count, .uses_warps = source.uses_warps};
    kvm_status status = vk_pipeline_create(p->c, &code, &dispatch.pipeline, NULL, NULL, p->error);
    if (status) bc_throw(p->arena, status);
    status = vk_upload(p->s, place, data, size, p->error);
    if (!status) status = vk_record_dispatch(p->s, &dispatch, p->error);
    if (!status) status = vk_download(p->s, data, place, size, p->error);
    p->c->vk.DestroyPipeline(p->c->handle, dispatch.pipeline, NULL);
    if (status) bc_throw(p->arena, status);
}

/* ---- Floats ---- */

typedef enum finding { FUSES, FLUSHES, MISFOLDS } finding;

enum { IS_LITERAL_X = 1, IS_LITERAL_Y = 2, OPERANDS = 3, SLOTS = OPERANDS + 1 };

typedef struct trial {
    finding finding;
    bc_op op;
    unsigned literals;
    double operands[OPERANDS], result;
} trial;

static uint64_t bits_of(kvm_scalar type, double value) {
    return type == KVM_F32 ? bc_f32_bits((float)value) : bc_f64_bits(value);
}

static void write_trial(prober *p, kvm_scalar type, const trial *t, uint32_t slot, void *data) {
    bc_ref operands[OPERANDS] = {BC_NONE, BC_NONE, BC_NONE};
    for (uint32_t k = 0; k < (t->op == BC_FMA ? 3 : 2); k++) {
        uint64_t bits = bits_of(type, t->operands[k]);
        bc_store_scalar(type, data, slot + k, bits);
        operands[k] = t->literals >> k & 1 ? bc_constant(&p->code, type, bits) : get(p, slot + k);
    }
    put(p, u32(p, slot + OPERANDS), bc_op3(&p->b, t->op, operands[0], operands[1], operands[2]));
}

static void probe_floats(prober *p, kvm_scalar type, vks_float_profile *floats) {
    const double ulp = type == KVM_F32 ? 0x1p-23 : 0x1p-52, normal = type == KVM_F32 ? 0x1p-126 : 0x1p-1022;
    const trial trials[] = {
        {FUSES, BC_FMA, 0, {1 + ulp, 1 - ulp, -1}, -ulp * ulp},
        /* Just short of a tie, which a sum in a wider type would make of it. */
        {FUSES, BC_FMA, 0, {1 + ulp, ulp / 2 * (1 - ulp), 1 + ulp}, 1 + ulp},
        {FLUSHES, BC_MUL, 0, {normal, 0.5}, normal / 2},
        {FLUSHES, BC_MUL, 0, {normal / 2, 4}, normal * 2},
        {FLUSHES, BC_ADD, 0, {normal / 4, normal / 4}, normal / 2},
        {MISFOLDS, BC_ADD, IS_LITERAL_Y, {-0.0, 0}, 0},
        {MISFOLDS, BC_MUL, IS_LITERAL_Y, {-1, 0}, -0.0},
        {MISFOLDS, BC_SUB, IS_LITERAL_X, {0, 0}, 0},
        {MISFOLDS, BC_FMA, IS_LITERAL_X | IS_LITERAL_Y, {1 + ulp, 1 - ulp, -1}, -ulp * ulp},
    };
    uint64_t data[BC_COUNT(trials) * SLOTS] = {0};
    begin_kernel(p, type);
    for (uint32_t i = 0; i < BC_COUNT(trials); i++) write_trial(p, type, &trials[i], i * SLOTS, data);
    run_kernel(p, 1, data, sizeof data);
    floats->fuses = true;
    for (uint32_t i = 0; i < BC_COUNT(trials); i++) {
        const trial *t = &trials[i];
        if (bc_load_scalar(type, data, i * SLOTS + OPERANDS) == bits_of(type, t->result)) continue;
        if (t->finding == FUSES) floats->fuses = false;
        if (t->finding == FLUSHES) floats->flushes = true;
        if (t->finding == MISFOLDS && (t->op != BC_FMA || floats->fuses))
            p->findings->profile.misfolds = true;
    }
    if (!floats->keeps_specials) p->findings->profile.misfolds = true;
}

/* ---- Loops ---- */

/* Some drivers end loops after so many iterations. No dispatch is ever given more fuel than this has tried.
 */
enum { TRIED_ITERATIONS = 1 << 20 };

static void probe_loops(prober *p) {
    bc_builder *b = &p->b;
    begin_kernel(p, KVM_U32);
    bc_ref wanted = get(p, 0), iterations = bc_variable(b, u32(p, 0)), noise = bc_variable(b, wanted);
    bc_loop(b);
    bc_break(b, bc_op2(b, BC_EQ, iterations, wanted));
    bc_assign(b, iterations, bc_op_int(b, BC_ADD, iterations, 1));
    /* A loop that only counts could be replaced by its answer. */
    bc_assign(b, noise, bc_op2(b, BC_XOR, bc_op_int(b, BC_MUL, noise, 3), iterations));
    bc_end(b);
    put(p, u32(p, 0), iterations);
    put(p, u32(p, 1), noise);
    uint32_t data[2] = {TRIED_ITERATIONS};
    run_kernel(p, 1, data, sizeof data);
    p->findings->loop_limit = data[0];
}

/* ---- Warps ---- */

static const uint32_t every_lane = UINT32_MAX;

static bc_ref on_warp(prober *p, bc_op op, bc_ref x, bc_ref y, bc_ref z) {
    bc_ref result = bc_temporary(&p->b, KVM_U32);
    bc_emit(&p->b, op, result, x, y, z);
    return result;
}

/* The lanes that are here, whichever should be. */
static bc_ref present(prober *p) {
    return on_warp(p, BC_WARP_BALLOT, bc_constant(&p->code, KVM_BOOL, 1), u32(p, every_lane), BC_NONE);
}

static void write_warp_kernel(prober *p) {
    bc_builder *b = &p->b;
    begin_kernel(p, KVM_U32);
    bc_ref thread = bc_component(&p->code, bc_builtin_value(&p->code, BC_LID), 0);
    bc_ref first = bc_op_int(b, BC_MUL, bc_op_int(b, BC_AND, thread, WARP_THREADS - 1), WARP_RESULTS);
    bc_ref own = bc_op_int(b, BC_ADD, first, VISITS), trips = bc_variable(b, bc_op_int(b, BC_AND, thread, 3));
    /* The atomics keep the driver from flattening the branch and the loop. */
    bc_if(b, bc_op_int(b, BC_NE, bc_op_int(b, BC_AND, thread, 1), 0));
    bc_emit(b, BC_ATOMIC_ADD, BC_NONE, p->array, own, u32(p, 1));
    bc_end(b);
    put(p, bc_op_int(b, BC_ADD, first, BEHIND_BRANCH), present(p));
    bc_loop(b);
    bc_break(b, bc_op_int(b, BC_EQ, trips, 0));
    bc_emit(b, BC_ATOMIC_ADD, BC_NONE, p->array, own, u32(p, 1));
    bc_assign(b, trips, bc_op_int(b, BC_SUB, trips, 1));
    bc_end(b);
    put(p, bc_op_int(b, BC_ADD, first, BEHIND_LOOP), present(p));
    bc_ref mirror = bc_op_int(b, BC_AND, bc_op1(b, BC_NOT, thread), BC_WARP_SIZE - 1);
    put(p, bc_op_int(b, BC_ADD, first, SHUFFLED),
        on_warp(p, BC_WARP_SHFL, thread, mirror, u32(p, every_lane)));
}

/* All 32 lanes must meet again behind a branch or a loop, which core Vulkan does not promise. Which of them
 * run together inside one does not matter, since no warp instruction stands there. */
static bool warps_work(prober *p) {
    uint32_t data[WARP_THREADS][WARP_RESULTS] = {{0}};
    write_warp_kernel(p);
    run_kernel(p, WARP_THREADS, data, sizeof data);
    for (uint32_t thread = 0; thread < WARP_THREADS; thread++) {
        const uint32_t expected[WARP_RESULTS] = {[VISITS] = (thread & 1) + (thread & 3),
                                                 [BEHIND_BRANCH] = every_lane,
                                                 [BEHIND_LOOP] = every_lane,
                                                 [SHUFFLED] = thread ^ (BC_WARP_SIZE - 1)};
        if (memcmp(data[thread], expected, sizeof expected) != 0) return false;
    }
    return true;
}

static void run_probes(void *context) {
    prober *p = context;
    vks_profile *profile = &p->findings->profile;
    probe_floats(p, KVM_F32, &profile->f32);
    if (profile->has_f64) probe_floats(p, KVM_F64, &profile->f64);
    probe_loops(p);
    if (profile->has_warps) profile->has_warps = warps_work(p);
}

kvm_status vk_probe(vk_connection *c, vk_stream *s, vk_findings *findings, kvm_error *error) {
    prober p = {.c = c, .s = s, .findings = findings, .error = error, .arena = bc_arena_new(c->allocator)};
    bc_out_of_memory(error); /* what stands if the arena runs out */
    kvm_status status =
        p.arena ? vk_allocate(c, MAX_WORDS * sizeof(uint32_t), &p.memory, error) : KVM_ERROR_MEMORY;
    if (!status) status = bc_try(p.arena, run_probes, &p);
    vk_free(c, p.memory);
    bc_arena_free(p.arena);
    return status;
}
