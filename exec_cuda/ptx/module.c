/* A whole PTX module: its declarations, and the start of its entry, which gives each value a register. */

#include "bytecode/eval.h"
#include "exec_cuda/ptx/writer.h"

#include <inttypes.h>
#include <string.h>

enum { ARRAY_ALIGNMENT = 16, MAX_STATIC_SHARED = 48 << 10, MAX_ENTRY_NAME = 200, WORDS_A_LINE = 16 };

static const struct {
    const char *type, *prefix;
} banks[PTX_BANKS] = {{"pred", "%p"}, {"b32", "%r"}, {"b64", "%rd"}};

static const char *new_register(ptx_writer *w, ptx_bank bank) {
    return bc_sprintf(w->arena, "%s%u", banks[bank].prefix, w->registers[bank]++);
}

static const char *literal(bc_arena *arena, kvm_scalar type, uint64_t bits) {
    if (type == KVM_F32) return bc_sprintf(arena, "0f%08" PRIX64, bits);
    if (type == KVM_F64) return bc_sprintf(arena, "0d%016" PRIX64, bits);
    if (bc_is_signed(type)) return bc_sprintf(arena, "%" PRId64, bc_sign_extend(type, bits));
    return bc_sprintf(arena, bits > INT32_MAX ? "0x%" PRIX64 : "%" PRIu64, bits);
}

static void name_value(ptx_writer *w, bc_ref ref) {
    const bc_value *value = &w->code->values.at[ref];
    ptx_value *named = &w->values[ref];
    kvm_scalar type = value->type.scalar;
    if (named->text) return;
    if (value->type.rank) {
        named->space = value->kind == BC_SHARED_ARRAY  ? PTX_SHARED
                       : value->kind == BC_LOCAL_ARRAY ? PTX_LOCAL
                       : value->kind == BC_TABLE       ? PTX_READ_ONLY
                                                       : PTX_GLOBAL;
        named->is_aligned = value->kind != BC_REGISTER;
        named->text = new_register(w, named->space == PTX_SHARED ? PTX_WORDS : PTX_LONGS);
    } else if (value->kind == BC_CONSTANT && type != KVM_BOOL) {
        named->text = literal(w->arena, type, value->bits);
    } else {
        named->text = new_register(w, type == KVM_BOOL ? PTX_PREDICATES
                                      : bc_is_64(type) ? PTX_LONGS
                                                       : PTX_WORDS);
    }
}

static void name_values(ptx_writer *w) {
    w->values = BC_NEW(w->arena, ptx_value, w->code->values.count);
    BC_EACH (const bc_inst, inst, w->code->insts) {
        for (unsigned k = 0; k < inst->src_count; k++) name_value(w, inst->src[k]);
        for (unsigned k = 0; k < inst->dst_count; k++) name_value(w, inst->dst[k]);
    }
}

static bool is_used(const ptx_writer *w, bc_ref ref, bc_value_kind kind) {
    return w->values[ref].text && w->code->values.at[ref].kind == kind;
}

static uint32_t array_bytes(const bc_value *array) {
    return (uint32_t)array->bits * bc_element_size(array->type);
}

static uint32_t padded(uint32_t bytes) {
    return (bytes + ARRAY_ALIGNMENT - 1) / ARRAY_ALIGNMENT * ARRAY_ALIGNMENT;
}

/* The passes' own arrays can take a kernel past what a declaration may hold. The launch then gives it all. */
static uint32_t count_dynamic_shared(const ptx_writer *w) {
    uint32_t bytes = 0;
    for (bc_ref ref = 0; ref < w->code->values.count; ref++)
        if (is_used(w, ref, BC_SHARED_ARRAY)) bytes += padded(array_bytes(&w->code->values.at[ref]));
    return bytes > MAX_STATIC_SHARED ? bytes : 0;
}

/* PTX is ASCII, and its strings have no escapes. */
static void write_file(ptx_writer *w, uint32_t number, const char *path) {
    PTX_PRINT(w, ".file %u \"", number + 1);
    for (const char *c = path; *c; c++)
        bc_append(w->arena, &w->text, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "_" : c, 1);
    PTX_PRINT(w, "\"\n");
}

static void write_table(ptx_writer *w, bc_ref ref) {
    const bc_table *table = &w->kernel->module->tables.at[w->code->values.at[ref].bits];
    size_t words = table->size ? (table->size + 3) / 4 : 1;
    PTX_PRINT(w, ".global .align %d .u32 table%u[%zu] = {", ARRAY_ALIGNMENT, ref, words);
    for (size_t i = 0; i < words; i++) {
        uint32_t word = 0;
        size_t rest = table->size - 4 * i;
        if (rest) memcpy(&word, (const char *)table->data + 4 * i, rest < 4 ? rest : 4);
        PTX_PRINT(w, "%s%" PRIu32, i == 0 ? "" : i % WORDS_A_LINE ? ", " : ",\n\t", word);
    }
    PTX_PRINT(w, "};\n");
}

static void write_head(ptx_writer *w, const ptx_module *module) {
    const bc_gpu_interface *interface = module->interface;
    int target = ptx_has(w, PTX_AMPERE) ? PTX_AMPERE : ptx_has(w, PTX_VOLTA) ? PTX_VOLTA : PTX_PASCAL;
    PTX_PRINT(w, ".version 7.0\n.target sm_%d\n.address_size 64\n\n", target);
    for (uint32_t i = 0; i < w->kernel->module->files.count; i++)
        write_file(w, i, w->kernel->module->files.at[i].path);
    for (bc_ref ref = 0; ref < w->code->values.count; ref++)
        if (is_used(w, ref, BC_TABLE)) write_table(w, ref);
    if (module->dynamic_shared_bytes)
        PTX_PRINT(w, ".extern .shared .align %d .b8 dynamic[];\n", ARRAY_ALIGNMENT);
    PTX_PRINT(w, "\n.visible .entry %s(", module->entry);
    if (interface->argument_bytes)
        PTX_PRINT(w, ".param .align 8 .b8 arguments[%u]", interface->argument_bytes);
    PTX_PRINT(w, ")\n.reqntid %u, %u, %u\n{\n", interface->workgroup[0], interface->workgroup[1],
              interface->workgroup[2]);
    for (ptx_bank bank = 0; bank < PTX_BANKS; bank++)
        if (w->registers[bank])
            PTX_PRINT(w, "\t.reg .%s %s<%u>;\n", banks[bank].type, banks[bank].prefix, w->registers[bank]);
    ptx_write(w, ".reg .pred %q; .reg .b16 %h; .reg .b32 %t; .reg .b64 %w");
}

static void declare_array(ptx_writer *w, bc_ref ref, const char *space, const char *address_type) {
    uint32_t bytes = array_bytes(&w->code->values.at[ref]);
    PTX_PRINT(w, "\t.%s .align %d .b8 array%u[%u];\n", space, ARRAY_ALIGNMENT, ref, bytes ? bytes : 1);
    PTX_PRINT(w, "\tmov.%s %s, array%u;\n", address_type, w->values[ref].text, ref);
}

static void write_own_values(ptx_writer *w, bool has_dynamic_shared) {
    uint32_t shared_offset = 0;
    for (bc_ref ref = 0; ref < w->code->values.count; ref++) {
        const bc_value *value = &w->code->values.at[ref];
        const char *name = w->values[ref].text;
        if (!name) continue;
        if (value->kind == BC_CONSTANT && value->type.scalar == KVM_BOOL) {
            PTX_PRINT(w, "\tsetp.ne.u32 %s, %d, 0;\n", name, value->bits != 0);
        } else if (value->kind == BC_BUILTIN) {
            PTX_PRINT(w, "\tmov.u32 %s, %%%s.%c;\n", name, value->bits == BC_LID ? "tid" : "ctaid",
                      'w' + value->component);
        } else if (value->kind == BC_TABLE) {
            PTX_PRINT(w, "\tmov.u64 %s, table%u;\n", name, ref);
        } else if (value->kind == BC_LOCAL_ARRAY) {
            declare_array(w, ref, "local", "u64");
        } else if (value->kind == BC_SHARED_ARRAY && has_dynamic_shared) {
            PTX_PRINT(w, "\tmov.u32 %%t, dynamic;\n\tadd.u32 %s, %%t, %u;\n", name, shared_offset);
            shared_offset += padded(array_bytes(value));
        } else if (value->kind == BC_SHARED_ARRAY) {
            declare_array(w, ref, "shared", "u32");
        }
    }
}

static void write_inputs(ptx_writer *w) {
    const bc_gpu_input *input = bc_gpu_inputs(w->kernel->interface);
    for (uint32_t i = 0; i < w->code->params.count; i++, input++) {
        ptx_value *value = &w->values[w->code->params.at[i]];
        kvm_type type = bc_type_of(w->code, w->code->params.at[i]);
        if (!value->text) continue;
        PTX_PRINT(w, "\tld.param.b%d %s, [arguments+%u];\n", 8 * input->size, value->text, input->offset);
        if (!type.rank) continue;
        PTX_PRINT(w, "\tcvta.to.global.u64 %s, %s;\n", value->text, value->text);
        if (input->kind == BC_GPU_STOP || input->kind == BC_GPU_RUNNING) value->space = PTX_HOST;
        if (input->kind != BC_GPU_ARRAY) continue;
        /* Nothing that a launch writes overlaps its `in` arrays. */
        if (type.access == KVM_IN) value->space = PTX_READ_ONLY;
        value->is_aligned = !w->options->variant.unaligned;
    }
}

ptx_module ptx_translate(bc_arena *arena, const bc_module *module, uint32_t function,
                         const ptx_options *options, kvm_error *error) {
    bc_gpu_target target = ptx_target(options);
    bc_gpu_kernel *kernel = bc_lower_for_gpu(arena, module, function, &target, options->variant, error);
    ptx_writer w = {.arena = arena, .kernel = kernel, .code = &kernel->code, .options = options};
    name_values(&w);
    /* The prefix keeps the name apart from PTX's own words, and from those above. */
    ptx_module result = {.entry = bc_sprintf(arena, "kvm_%.*s", MAX_ENTRY_NAME, kernel->function->name),
                         .interface = kernel->interface,
                         .dynamic_shared_bytes = count_dynamic_shared(&w)};
    write_head(&w, &result);
    write_own_values(&w, result.dynamic_shared_bytes != 0);
    write_inputs(&w);
    ptx_write_body(&w);
    PTX_PRINT(&w, "}\n");
    result.text = w.text;
    return result;
}
