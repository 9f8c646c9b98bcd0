/* The state of one checked launch. All of it lies in one arena, and a finding or a trap leaves by bc_throw.
 *
 * A *thread* here is a number in the current block, and a *cell* is one scalar of an array. */
#ifndef EXEC_CPU_CHECK_LAUNCH_H
#define EXEC_CPU_CHECK_LAUNCH_H

#include "bytecode/support/error.h"
#include "exec_cpu/check/program.h"

typedef struct chk_mask {
    uint32_t warps[CHK_MAX_WARPS];
} chk_mask;

/* Something for each cell of an array. It starts as zeros, and a page is made when it is first touched. */
typedef struct chk_pages {
    char **pages; /* NULL if the array needs none */
    size_t item_size;
    uint64_t cells;
} chk_pages;

typedef struct chk_memory {
    const bc_value *value;
    char *bytes;
    uint32_t shape[KVM_MAX_RANK];
    unsigned rows;      /* 0 unless its elements are matrices */
    uint64_t cells;     /* of a local array, for one thread */
    chk_pages accesses; /* races.c, as are the next two */
    chk_pages backlogs;
    unsigned byte_shift;
    chk_pages releases; /* order.c */
    chk_pages nans;     /* accesses.c */
    chk_pages totals;   /* sums.c */
} chk_memory;

typedef struct chk_launch {
    bc_arena *arena;
    const chk_program *program;
    const kvm_services *services;
    kvm_job *job;
    kvm_error *error;
    bool finds_races, finds_nans;
    uint64_t room, taken; /* bytes of chk_take */

    uint64_t *frame;
    chk_memory *memories; /* for each of the program's arrays */
    uint64_t block;       /* x fastest */
    chk_mask active;

    struct chk_order *order;
    struct chk_access_pool *pool;
    struct chk_nan *nans; /* for each lane of the frame; NULL until there is a NaN */
    char *line;           /* for `print` */
    size_t line_size;
} chk_launch;

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared */
#define CHK_EACH_BIT(bit, bits)                                                                              \
    for (uint32_t bit##_rest = (bits), bit; bit##_rest && (bit = (uint32_t)__builtin_ctz(bit##_rest), true); \
         bit##_rest &= bit##_rest - 1)

/* The active threads of one warp, and of the block. `break` leaves only a warp. */
#define CHK_EACH_IN_WARP(thread, l, warp)                                                            \
    for (uint32_t thread##_rest = (l)->active.warps[warp], thread;                                   \
         thread##_rest && (thread = (warp)*CHK_WARP + (uint32_t)__builtin_ctz(thread##_rest), true); \
         thread##_rest &= thread##_rest - 1)
#define CHK_EACH_THREAD(thread, l)                                                         \
    for (uint32_t thread##_warp = 0; thread##_warp < (l)->program->warps; thread##_warp++) \
        CHK_EACH_IN_WARP (thread, l, thread##_warp)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint64_t *chk_at(const chk_launch *l, chk_operand operand, uint32_t thread) {
    return l->frame + chk_lane(operand, thread);
}

static inline bool chk_is_nan(kvm_scalar type, uint64_t bits) {
    return type == KVM_F32 ? (bits & INT32_MAX) > 0x7f800000
                           : type == KVM_F64 && (bits & INT64_MAX) > 0x7ff0000000000000;
}

/* ---- launch.c ---- */

/* Runs every block, under bc_try. */
void chk_run_launch(chk_launch *l);

/* Zeroed memory that counts toward the VM's limit. */
void *chk_take(chk_launch *l, uint64_t count, size_t size);

enum { CHK_PAGE_CELLS = 1024 };
void chk_reserve_pages(chk_launch *l, chk_pages *pages, uint64_t cells, size_t item_size);
char *chk_add_page(chk_launch *l, chk_pages *pages, uint64_t page);

static inline void *chk_item(chk_launch *l, chk_pages *pages, uint64_t cell) {
    char *page = pages->pages[cell / CHK_PAGE_CELLS];
    return (page ? page : chk_add_page(l, pages, cell / CHK_PAGE_CELLS)) +
           cell % CHK_PAGE_CELLS * pages->item_size;
}

void chk_find_gid(const chk_launch *l, uint64_t block, uint32_t thread, uint32_t gid[3]);

/* ---- flow.c, steps.c, collectives.c, accesses.c ---- */

void chk_run_block(chk_launch *l);
/* Any but a flow instruction. */
void chk_run_step(chk_launch *l, const chk_step *step);
void chk_run_collective(chk_launch *l, const chk_step *step);
void chk_run_access(chk_launch *l, const chk_step *step);
void chk_declare(chk_launch *l, const chk_step *step);

/* ---- sums.c ---- */

void chk_begin_sum(chk_launch *l, chk_memory *sum);
/* Returns the cell's total before the term, roughly: whether that is infinite or a NaN is exact. */
double chk_add_term(chk_launch *l, chk_memory *sum, uint64_t cell, double term);
void chk_round_sum(chk_memory *sum);

/* ---- findings.c ---- */

typedef struct chk_text {
    char text[400];
} chk_text;

/* "grid[3, 4].y" */
chk_text chk_name_cell(const chk_memory *memory, uint64_t cell);
/* "thread (3, 0, 0)" */
chk_text chk_name_thread(const chk_launch *l, uint64_t block, uint32_t thread);
/* "blur.kasm:12:5", and the kernel's call that led there. */
chk_text chk_name_place(const bc_kernel *kernel, const bc_inst *inst);

/* Ends the launch with the error's message and hint, at an instruction and in a thread. */
_Noreturn void chk_trap(chk_launch *l, const bc_inst *inst, uint32_t thread);

#endif
