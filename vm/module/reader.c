/* The public view of a module's code. */
#include "bytecode/format/format.h"
#include "bytecode/verify/verify.h"
#include "vm/support/memory.h"

#include <kvmrt/reader.h>

_Static_assert((int)KVM_VALUE_TABLE == (int)BC_TABLE && (int)KVM_BUILTIN_WARP == (int)BC_WARP,
               "both use the file format's numbers");

struct kvm_reader {
    bc_arena *arena;
    const bc_module *module;
};

typedef struct opening {
    bc_arena *arena;
    const void *bytes;
    size_t size;
    kvm_reader *reader;
    kvm_error error;
} opening;

static void open_body(void *context) {
    opening *o = context;
    bc_module *module = bc_read(o->arena, o->bytes, o->size, &o->error);
    bc_faults faults = {0};
    if (!bc_verify(module, &faults)) {
        bc_fail(&o->error, KVM_ERROR_MODULE, "%s", faults.at->message);
        bc_set_place(module, faults.at->loc, &o->error.at);
        bc_throw(o->arena, KVM_ERROR_MODULE);
    }
    o->reader = BC_NEW(o->arena, kvm_reader, 1);
    *o->reader = (kvm_reader){.arena = o->arena, .module = module};
}

kvm_status kvm_reader_open(const void *bytes, size_t size, const kvm_allocator *allocator,
                           kvm_reader **reader, kvm_error *error) {
    if (reader) *reader = NULL;
    if (!bytes || !reader)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the bytes or the reader's place is NULL");
    if (!allocator || !allocator->resize) allocator = &bc_libc_allocator;
    opening o = {.arena = bc_arena_new(allocator), .bytes = bytes, .size = size};
    kvm_status status = vm_try(o.arena, open_body, &o, &o.error);
    if (status) {
        bc_arena_free(o.arena);
        if (error) *error = o.error;
    } else {
        *reader = o.reader;
    }
    return status;
}

void kvm_reader_close(kvm_reader *reader) {
    if (reader) bc_arena_free(reader->arena);
}

static const bc_function *function_at(const kvm_reader *reader, uint32_t function) {
    return reader && function < reader->module->functions.count ? &reader->module->functions.at[function]
                                                                : NULL;
}

static const bc_inst *instruction_at(const kvm_reader *reader, uint32_t function, uint32_t instruction) {
    const bc_function *f = function_at(reader, function);
    return f && instruction < f->code.insts.count ? &f->code.insts.at[instruction] : NULL;
}

bool kvm_reader_function(const kvm_reader *reader, uint32_t function, kvm_code_function *out) {
    const bc_function *f = function_at(reader, function);
    if (!f || !out) return false;
    *out = (kvm_code_function){.name = f->name,
                               .kind = f->kind,
                               .fast = f->fast,
                               .block = {f->block[0], f->block[1], f->block[2]},
                               .value_count = f->code.values.count,
                               .instruction_count = f->code.insts.count,
                               .param_count = f->code.params.count,
                               .params = f->code.params.at};
    return true;
}

bool kvm_reader_table(const kvm_reader *reader, uint32_t table, kvm_code_table *out) {
    if (!reader || !out || table >= reader->module->tables.count) return false;
    const bc_table *t = &reader->module->tables.at[table];
    *out = (kvm_code_table){.name = t->name, .type = t->type, .data = t->data, .size = t->size};
    for (unsigned d = 0; d < t->type.rank; d++) out->shape[d] = t->shape[d];
    return true;
}

bool kvm_reader_value(const kvm_reader *reader, uint32_t function, uint32_t value, kvm_code_value *out) {
    const bc_function *f = function_at(reader, function);
    if (!f || !out || value >= f->code.values.count) return false;
    const bc_value *v = &f->code.values.at[value];
    *out = (kvm_code_value){.name = v->name ? v->name : "",
                            .kind = v->kind,
                            .type = v->type,
                            .component = v->component,
                            .bits = v->bits};
    return true;
}

bool kvm_reader_instruction(const kvm_reader *reader, uint32_t function, uint32_t instruction,
                            kvm_code_instruction *out) {
    const bc_inst *inst = instruction_at(reader, function, instruction);
    if (!inst || !out) return false;
    *out = (kvm_code_instruction){.opcode = inst->op,
                                  .aux = inst->aux,
                                  .mnemonic = bc_ops[inst->op].mnemonic,
                                  .text = inst->text ? inst->text : "",
                                  .result_count = inst->dst_count,
                                  .operand_count = inst->src_count,
                                  .results = inst->dst,
                                  .operands = inst->src};
    return true;
}

bool kvm_reader_place(const kvm_reader *reader, uint32_t function, uint32_t instruction, kvm_place *out) {
    const bc_inst *inst = instruction_at(reader, function, instruction);
    if (!inst || !out) return false;
    bc_set_place(reader->module, inst->loc, out);
    return true;
}
