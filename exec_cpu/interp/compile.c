/* Runs the CPU's table of passes, which turns a kernel into steps. */
#include "bytecode/passes/passes.h"
#include "bytecode/specialise.h"
#include "exec_cpu/cpu.h"
#include "exec_cpu/interp/compiler.h"

/* A large batch halves the cost of dispatch, and is worth it while it stays in the L1 cache. */
enum { LARGE_BATCH = 512, SMALL_BATCH = 256, L1_SHARE = 24 << 10, MOST_INSTS_TO_TRY = 10000 };

/* Starts the program afresh. */
static void begin(cpu_compiler *c, uint32_t lanes) {
    cpu_program *program = c->program;
    *program =
        (cpu_program){.kernel = program->kernel, .isa = program->isa, .may_use_rows = program->may_use_rows};
    cpu_lay_out(c, lanes);
    /* What an operand of all zeros names: steps may read one that they do not have. */
    cpu_reserve_register(program, KVM_U64, false);
    c->lanes = bc_analyse_lanes(c->scratch, c->code, cpu_builtin_varies, program, NULL);
}

/* A pass that changes the code or the layout forgets the analysis, and the next to ask repeats it. */
static const bc_lanes *lanes_of(cpu_compiler *c) {
    if (!c->lanes.varies) begin(c, SMALL_BATCH);
    return &c->lanes;
}

static void forget_lanes(cpu_compiler *c) {
    c->lanes = (bc_lanes){0};
}

static void join_blocks(cpu_compiler *c) {
    bc_kernel *kernel = c->pipeline.kernel;
    c->joined = cpu_blocks_to_join(kernel);
    if (c->joined == 1) return;
    if (cpu_meet_at_barriers(c->code, lanes_of(c)))
        cpu_spread_shared_arrays(&kernel->code, c->joined);
    else
        c->joined = 1;
    forget_lanes(c);
}

static void choose_rows(cpu_compiler *c) {
    bool may_use_rows = cpu_may_use_rows(c->pipeline.kernel, lanes_of(c));
    c->program->may_use_rows = may_use_rows;
    if (!may_use_rows || c->wanted_rows == CPU_OWN_BLOCKS) return;
    c->rows = c->wanted_rows;
    forget_lanes(c);
}

static void reassociate(cpu_compiler *c) {
    if (cpu_reassociate(c->scratch, &c->pipeline.kernel->code, lanes_of(c)->varies)) forget_lanes(c);
}

/* Returns the bytes that its busy registers take. */
static uint32_t plan_frame(cpu_compiler *c, uint32_t lanes) {
    begin(c, lanes);
    cpu_select(c);
    if (c->makes_chains) cpu_find_chains(c);
    return cpu_allocate(c);
}

static void allocate(cpu_compiler *c) {
    c->partners = bc_partners(c->scratch, c->code);
    c->assignments = bc_find_assignments(c->scratch, c->code);
    if (c->code->insts.count > MOST_INSTS_TO_TRY || plan_frame(c, LARGE_BATCH) > L1_SHARE)
        plan_frame(c, SMALL_BATCH);
}

const bc_pass cpu_passes[] = {
#define BC_PASS BC_LIST_PASS
#include "exec_cpu/interp/passes.def"
#undef BC_PASS
    {0}};

static void run_passes(void *context) {
    cpu_compiler *c = context;
    bc_pipeline *p = &c->pipeline;
    bc_kernel *kernel = p->kernel;
    bc_code *code = &kernel->code;
    const bc_target *target = p->target;
#define BC_PASS BC_RUN_PASS
#include "exec_cpu/interp/passes.def" /* NOLINT(readability-duplicate-include) */
#undef BC_PASS
}

static bool keeps(bc_op op, kvm_scalar type, bool fast) {
    (void)type, (void)fast;
    return op == BC_RAND_U32;
}

static bool keeps_estimates(bc_op op, kvm_scalar type, bool fast) {
    return keeps(op, type, fast) || (op == BC_RSQRT && type == KVM_F32 && fast);
}

cpu_program *cpu_compile(bc_arena *arena, const kvm_kernel_source *source, cpu_variant variant,
                         const cpu_isa *isa, kvm_error *error) {
    bc_target target = {.wide = variant.checks == BC_WIDE,
                        .guards_hold = variant.checks == BC_UNCHECKED,
                        .keeps = isa->operation(BC_RSQRT, KVM_F32, KVM_F32) ? keeps_estimates : keeps,
                        .unrolls = true,
                        .contracts = true,
                        .selects = true,
                        .divides = true,
                        .settings = source->settings};
    cpu_compiler c = {.pipeline =
                          bc_start_pipeline(arena, source->internal, source->function, &target, error),
                      .program = BC_NEW(arena, cpu_program, 1),
                      .arena = arena,
                      .scratch = bc_arena_child(arena),
                      .wanted_rows = variant.rows,
                      .joined = 1};
    c.pipeline.constants = variant.constants;
    c.code = &c.pipeline.kernel->code;
    *c.program = (cpu_program){.kernel = c.pipeline.kernel, .isa = isa};
    bc_run_pipeline(&c.pipeline, run_passes, &c);
    bc_arena_free(c.scratch);
    return c.program;
}
