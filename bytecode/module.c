#include "bytecode/module.h"

#include "bytecode/support/error.h"

#include <string.h>

bc_module *bc_module_new(bc_arena *arena) {
    bc_module *module = BC_NEW(arena, bc_module, 1);
    module->arena = arena;
    return module;
}

bc_function *bc_add_function(bc_module *module, kvm_function_kind kind, const char *name) {
    BC_PUSH(module->arena, module->functions,
            (bc_function){.name = name, .kind = kind, .code.arena = module->arena});
    return &module->functions.at[module->functions.count - 1];
}

bc_ref bc_add_param(bc_module *module, bc_function *function, bc_param param) {
    bc_ref ref = bc_add_register(&function->code, param.type, param.name);
    function->code.values.at[ref].rows = param.rows;
    BC_PUSH(module->arena, function->params, param);
    BC_PUSH(function->code.arena, function->code.params, ref);
    return ref;
}

unsigned bc_rows_of(const bc_module *module, const bc_code *code, bc_ref ref) {
    const bc_value *value = &code->values.at[ref];
    return value->kind == BC_TABLE ? module->tables.at[value->bits].rows : value->rows;
}

void bc_set_place(const bc_module *module, bc_loc loc, kvm_place *place) {
    bool known = loc.line && loc.file < module->files.count;
    place->line = known ? loc.line : 0;
    place->column = known ? loc.column : 0;
    bc_copy_text(place->file, sizeof place->file, known ? module->files.at[loc.file].path : "");
}

const char *bc_function_kind_name(kvm_function_kind kind) {
    return kind == KVM_KERNEL ? "kernel" : kind == KVM_HOST ? "host function" : "func";
}

bool bc_is_identifier(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    return name && *name && !(*name >= '0' && *name <= '9') && !name[strspn(name, allowed)];
}
