/* Writes a lowered kernel, its layout and its frame for the compiler program. */
#include "bytecode/analysis/array_uses.h"
#include "exec_cpu/interp/compiler.h"
#include "exec_cpu/native/native.h"

#include <string.h>

typedef struct writer {
    bc_arena *arena;
    const cpu_program *program;
    BC_LIST(uint32_t) words;
} writer;

static uint32_t add_words(writer *w, const void *words, uint32_t count) {
    BC_RESERVE(w->arena, w->words, count);
    if (count) memcpy(w->words.at + w->words.count, words, count * sizeof(uint32_t));
    w->words.count += count;
    return w->words.count - count;
}

static cpu_request_value describe_value(writer *w, const bc_value *value, uint32_t place, bool is_used) {
    const cpu_layout *layout = &w->program->layout;
    cpu_request_value out = {.bits = value->bits,
                             .place = place,
                             .words = BC_NONE,
                             .kind = value->kind,
                             .component = value->component,
                             .scalar = value->type.scalar,
                             .components = value->type.components,
                             .rank = value->type.rank};
    if (value->kind == BC_BUILTIN && is_used) {
        out.words = w->words.count;
        for (uint32_t at = 0; at < layout->batches_per_block * layout->lanes; at++)
            BC_PUSH(w->arena, w->words, cpu_lane_offset(layout, value, at));
    }
    if (value->kind == BC_TABLE) {
        const bc_table *table = &w->program->kernel->module->tables.at[value->bits];
        out.bits = table->size / bc_element_size(table->type);
        if (out.bits <= CPU_SMALL_TABLE && bc_scalar_size(table->type.scalar) == sizeof(uint32_t))
            out.words = add_words(w, table->data, (uint32_t)(table->size / sizeof(uint32_t)));
    }
    BC_EACH (const cpu_tally, tally, w->program->tallies) out.is_tally |= tally->array == place;
    return out;
}

void cpu_write_request(bc_arena *arena, const cpu_native_program *native, cpu_target target,
                       cpu_product product, bc_buffer *out) {
    const cpu_program *program = &native->program;
    const bc_function *function = program->kernel->function;
    const bc_code *code = &program->kernel->code;
    writer w = {.arena = arena, .program = program};
    cpu_request head = {.version = CPU_PROTOCOL_VERSION,
                        .value_count = code->values.count,
                        .inst_count = code->insts.count,
                        .param_count = code->params.count,
                        .params = add_words(&w, code->params.at, code->params.count),
                        .block = {program->layout.size[0], program->layout.size[1], program->layout.size[2]},
                        .lanes = program->layout.lanes,
                        .blocks = program->layout.blocks,
                        .batches_per_block = program->layout.batches_per_block,
                        .has_whole_blocks = function->facts.needs_whole_blocks,
                        .runs_series = program->runs_series,
                        .target = target,
                        .frame_size = program->frame_size,
                        .exchange = native->exchange,
                        .collective = native->collective,
                        .product = product};
    head.threads = w.words.count;
    for (uint32_t batch = 0; batch < head.batches_per_block; batch++)
        add_words(&w, program->layout.masks[batch].warps, head.lanes / WARP);

    uint32_t start = out->count;
    bc_append(arena, out, &head, sizeof head);
    const uint32_t *uses = bc_count_uses(arena, code);
    for (bc_ref v = 0; v < code->values.count; v++) {
        cpu_request_value value = describe_value(&w, &code->values.at[v], native->places[v], uses[v]);
        if (value.rank && value.kind == BC_REGISTER && uses[v])
            value.is_sum = bc_is_sum(function, bc_find_param(program->kernel, v).param);
        bc_append(arena, out, &value, sizeof value);
    }
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        cpu_request_inst written = {.op = inst->op,
                                    .dst_count = inst->dst_count,
                                    .src_count = inst->src_count,
                                    .aux = inst->op == BC_LEN ? native->lengths[i] : inst->aux,
                                    .operands = add_words(&w, inst->dst, inst->dst_count)};
        add_words(&w, inst->src, inst->src_count);
        bc_append(arena, out, &written, sizeof written);
    }
    bc_append(arena, out, w.words.at, w.words.count * sizeof *w.words.at);
    head.word_count = w.words.count;
    head.size = out->count - start;
    memcpy(out->at + start, &head, sizeof head);
}

const char *cpu_reply_failure(const void *bytes, size_t size) {
    const cpu_reply *reply = bytes;
    if (size <= sizeof *reply || reply->size != size) return "the compiler ended without an answer";
    return reply->entry >= size ? (const char *)(reply + 1) : NULL;
}
