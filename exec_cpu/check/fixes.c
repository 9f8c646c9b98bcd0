/* The fix that a race's hint suggests. */
#include "exec_cpu/check/races.h"

/* Whether the earlier access stands below the later one, in a loop that holds both. */
static bool crosses_trips(const chk_program *program, const chk_race *race) {
    const chk_step *steps = program->steps, *end = steps + program->kernel->code.insts.count;
    if (race->earlier <= race->later) return false;
    for (const chk_step *step = race->earlier; step < end; step++)
        if (step->inst->op == BC_END && steps[step->opener].inst->op == BC_LOOP &&
            &steps[step->opener] < race->later)
            return true;
    return false;
}

static const char *fix_between_blocks(const chk_program *program) {
    if (program->has_fences)
        return "to publish a value, write it, run 'fence', then an atomic; the reader needs an atomic that "
               "sees that one, then a 'fence'. No 'barrier' orders different blocks";
    if (program->has_atomic_results)
        return "no 'barrier' orders different blocks, and a lock or a flag needs a 'fence' on both sides. "
               "Else make both accesses atomic, write to a second array, or use two launches";
    return "no 'barrier' orders different blocks: make both accesses atomic, write to a second array, or "
           "split the kernel into two launches";
}

static const char *fix_in_block(const chk_program *program, const chk_race *race) {
    if (crosses_trips(program, race))
        return "the other access is from an earlier trip of the loop: put a 'barrier' at the end of the "
               "loop's body";
    if (race->both_load)
        return "if both threads update this element, use an atomic; else put a 'barrier' between the load "
               "and the store";
    return "put a 'barrier' between the two, or make both atomic";
}

/* Whether a barrier may be too little, or more than is needed. */
static const char *note_on_scope(const chk_launch *l, const chk_race *race) {
    const uint32_t *blocks = l->job->blocks;
    bool is_shared = l->memories[race->later->array].value->kind == BC_SHARED_ARRAY;
    if (!is_shared && (blocks[0] | blocks[1] | blocks[2]) > 1)
        return ". A 'barrier' orders only one block: if blocks share elements, write to a second array or "
               "use two launches";
    return race->is_in_warp ? ". These are lanes of one warp: if no other warp shares their elements, a "
                              "'warp.sync' will do"
                            : "";
}

static void suggest_in_kasm(chk_launch *l, const chk_race *race) {
    bool both_store = race->earlier->inst->op == BC_STORE && race->later->inst->op == BC_STORE;
    if (both_store &&
        (race->earlier == race->later || !(race->is_in_block || l->program->has_atomic_results)))
        bc_hint(l->error, "give each thread an element of its own, let only one thread store, or combine the "
                          "values with an atomic");
    else if (!race->is_in_block)
        bc_hint(l->error, "%s", fix_between_blocks(l->program));
    else
        bc_hint(l->error, "%s%s", fix_in_block(l->program, race), note_on_scope(l, race));
}

typedef enum language { KASM, GLSL, PYTHON, LANGUAGE_LIMIT } language;

static const char *const terms[][LANGUAGE_LIMIT] = {
    {"'barrier'", "barrier()", "k.barrier()"},
    {"'warp.sync'", "subgroupBarrier()", "k.warp.sync()"},
    {"'fence'", "memoryBarrier()", "k.fence()"},
};

static language language_of(const bc_kernel *kernel, const bc_inst *inst) {
    if (chk_is_shader(kernel->function)) return GLSL;
    const char *file = inst->loc.line ? kernel->module->files.at[inst->loc.file].name : "";
    const char *extension = strrchr(file, '.');
    return (extension && !strcmp(extension, ".py")) || strstr(file, "<ipython-") ? PYTHON : KASM;
}

void chk_suggest_fix(chk_launch *l, const chk_race *race) {
    suggest_in_kasm(l, race);
    language wanted = language_of(l->program->kernel, race->later->inst);
    for (size_t k = 0; wanted != KASM && k < BC_COUNT(terms); k++)
        for (const char *at; (at = strstr(l->error->hint, terms[k][KASM]));) {
            const char *hint = l->error->hint;
            bc_hint(l->error, "%s",
                    bc_sprintf(l->arena, "%.*s%s%s", (int)(at - hint), hint, terms[k][wanted],
                               at + strlen(terms[k][KASM])));
        }
}
