/* The order of the stages that turn a lowered kernel into steps. */
#include "bytecode/passes/passes.h"
#include "exec_cpu/interp/compiler.h"

/* Starts the program afresh. */
static void begin(cpu_compiler *c, uint32_t lanes) {
    *c->program = (cpu_program){.kernel = c->program->kernel, .isa = c->program->isa};
    cpu_lay_out(c, lanes);
    /* What an operand of all zeros names: steps may read one that they do not have. */
    cpu_reserve_register(c, KVM_U64, false);
    c->lanes = bc_analyse_lanes(c->scratch, c->code, cpu_builtin_varies, c->program);
}

/* Returns the bytes that its busy registers take. */
static uint32_t plan_frame(cpu_compiler *c, uint32_t lanes) {
    begin(c, lanes);
    cpu_select(c);
    if (bc_runs_pass(c->target, "chains")) cpu_find_chains(c);
    return cpu_allocate(c);
}

cpu_program *cpu_compile(bc_kernel *kernel, const bc_target *target, const cpu_isa *isa, cpu_rows rows) {
    /* A large batch halves the cost of dispatch, and is worth it while it stays in the L1 cache. */
    enum { LARGE_BATCH = 512, SMALL_BATCH = 256, L1_SHARE = 24 << 10, MOST_INSTS_TO_TRY = 10000 };
    bc_code *code = &kernel->code;
    cpu_compiler c = {.program = BC_NEW(code->arena, cpu_program, 1),
                      .arena = code->arena,
                      .scratch = bc_arena_child(code->arena),
                      .code = code,
                      .target = target};
    *c.program = (cpu_program){.kernel = kernel, .isa = isa};
    c.joined = bc_runs_pass(target, "blocks") ? cpu_blocks_to_join(kernel) : 1;
    begin(&c, SMALL_BATCH);
    if (c.joined > 1) {
        if (cpu_meet_at_barriers(&c))
            cpu_spread_shared_arrays(kernel, target, c.joined);
        else
            c.joined = 1;
        begin(&c, SMALL_BATCH);
    }
    bool may_use_rows = bc_runs_pass(target, "rows") && cpu_may_use_rows(&c);
    if (may_use_rows && rows != CPU_OWN_BLOCKS) {
        c.rows = rows;
        begin(&c, SMALL_BATCH);
    }
    if (bc_runs_pass(target, "sums") && cpu_regroup_sums(c.scratch, code, c.lanes.varies))
        begin(&c, SMALL_BATCH);
    if (bc_runs_pass(target, "captures")) bc_capture_exits(code, c.lanes.diverges);
    c.partners = bc_partners(c.scratch, code);
    c.assignments = bc_find_assignments(c.scratch, code);
    if (code->insts.count > MOST_INSTS_TO_TRY || plan_frame(&c, LARGE_BATCH) > L1_SHARE)
        plan_frame(&c, SMALL_BATCH);
    cpu_emit_steps(&c);
    c.program->may_use_rows = may_use_rows;
    bc_arena_free(c.scratch);
    return c.program;
}
