/* Where a shader's own variables live: registers, unless they are shared or indexed at run time. */
#include "assembler/spirv/importer.h"
#include "bytecode/eval.h"

enum { MAX_REGISTER_SCALARS = 256 };

spv_usage *spv_usage_of(spv_importer *im, spv_id *variable) {
    if (variable->usage.kernel != im->kernel_number)
        variable->usage = (spv_usage){.kernel = im->kernel_number};
    return &variable->usage;
}

spv_pointer *spv_point_at(spv_importer *im, spv_id *variable, const spv_type *type,
                          const spv_storage *storage) {
    spv_pointer *pointer = BC_NEW(im->scratch, spv_pointer, 1);
    *pointer = (spv_pointer){.storage = storage,
                             .type = type,
                             .words = BC_NONE,
                             .bytes = BC_NONE,
                             .component = BC_NONE,
                             .choice = BC_NONE,
                             .layout = storage->layout};
    variable->is.pointer = pointer;
    variable->is.storage = storage;
    return pointer;
}

/* ---- Built-ins ---- */

static bc_ref subgroup_mask(spv_importer *im, SpvBuiltIn builtin) {
    bc_ref own = spv_op2(im, BC_SHL, spv_u32(im, 1), bc_builtin_value(im->b.code, BC_LANE));
    if (builtin == SpvBuiltInSubgroupEqMask) return own;
    bc_ref below = spv_op_int(im, BC_SUB, own, 1);
    if (builtin == SpvBuiltInSubgroupLeMask || builtin == SpvBuiltInSubgroupGtMask)
        below = spv_op2(im, BC_OR, below, own);
    bool is_above = builtin == SpvBuiltInSubgroupGeMask || builtin == SpvBuiltInSubgroupGtMask;
    return is_above ? spv_op1(im, BC_NOT, below) : below;
}

static bc_ref axis_of(spv_importer *im, bc_builtin builtin, uint32_t axis) {
    return bc_component(im->b.code, bc_builtin_value(im->b.code, builtin), axis);
}

static bc_ref local_index(spv_importer *im) {
    const uint32_t *block = im->kernel->block;
    bc_ref index = axis_of(im, BC_LID, 0);
    for (uint32_t axis = 1, stride = block[0]; axis < 3; stride *= block[axis++])
        if (block[axis] > 1)
            index = spv_op2(im, BC_ADD, index, spv_op_int(im, BC_MUL, axis_of(im, BC_LID, axis), stride));
    return index;
}

static bc_ref builtin_part(spv_importer *im, const spv_id *variable, uint32_t k) {
    uint32_t axis = k % 3, size = im->kernel->block[axis];
    switch (variable->notes.builtin) {
    case SpvBuiltInGlobalInvocationId:
        return axis_of(im, size == 1 && bc_block_threads(im->kernel) > 1 ? BC_BID : BC_GID, axis);
    case SpvBuiltInLocalInvocationId: return size == 1 ? spv_u32(im, 0) : axis_of(im, BC_LID, axis);
    case SpvBuiltInWorkgroupId: return axis_of(im, BC_BID, axis);
    case SpvBuiltInWorkgroupSize: return spv_u32(im, size);
    case SpvBuiltInNumWorkgroups:
        return spv_op_int(im, BC_ADD,
                          spv_op_int(im, BC_DIV, spv_op_int(im, BC_SUB, axis_of(im, BC_GDIM, axis), 1), size),
                          1);
    case SpvBuiltInLocalInvocationIndex: return local_index(im);
    case SpvBuiltInSubgroupSize: return spv_u32(im, BC_WARP_SIZE);
    case SpvBuiltInNumSubgroups:
        return spv_u32(im, (bc_block_threads(im->kernel) + BC_WARP_SIZE - 1) / BC_WARP_SIZE);
    case SpvBuiltInSubgroupId:
        return bc_block_threads(im->kernel) <= BC_WARP_SIZE ? spv_u32(im, 0)
                                                            : bc_builtin_value(im->b.code, BC_WARP);
    case SpvBuiltInSubgroupLocalInvocationId: return bc_builtin_value(im->b.code, BC_LANE);
    case SpvBuiltInSubgroupEqMask:
    case SpvBuiltInSubgroupGeMask:
    case SpvBuiltInSubgroupGtMask:
    case SpvBuiltInSubgroupLeMask:
    case SpvBuiltInSubgroupLtMask: return k ? spv_u32(im, 0) : subgroup_mask(im, variable->notes.builtin);
    case SpvBuiltInDeviceIndex: return spv_u32(im, 0);
    default: break;
    }
    const char *name = spv_identifier(im, variable->notes.name);
    spv_refuse(im, "the built-in %s (number %u) is not supported", name ? name : "variable",
               variable->notes.builtin);
}

spv_value spv_read_builtin(spv_importer *im, const spv_id *variable) {
    spv_value value = spv_new_value(im, variable->is.pointer->type);
    SPV_NEED(im, value.type->scalar, "a built-in is no scalar or vector");
    for (uint32_t k = 0; k < value.type->scalars; k++)
        value.parts[k] = spv_fit(im, value.type->scalar, builtin_part(im, variable, k));
    return value;
}

/* ---- Arrays ---- */

/* The way from a variable to one of its leaves. Dimensions past the last that an array has are folded into
 * it. */
typedef struct leaf_path {
    const char *name;
    uint32_t leaf, rank, shape[KVM_MAX_RANK];
} leaf_path;

static bc_ref declare_array(spv_importer *im, bc_op op, kvm_type type, const leaf_path *path) {
    bc_code *code = im->b.code;
    bc_ref array = bc_add_register(code, type, path->name);
    bc_inst *inst = bc_add_inst(code, op, 1, type.rank, im->b.loc);
    inst->dst[0] = array;
    for (uint32_t d = 0; d < type.rank; d++) inst->src[d] = spv_u32(im, path->shape[d]);
    BC_PUSH(im->scratch, im->prologue, *inst);
    code->insts.count--;
    return array;
}

/* The table is empty, and fill_tables appends to it. */
static bc_ref declare_table(spv_importer *im, kvm_type type, const leaf_path *path) {
    bc_module *module = im->module;
    size_t size = bc_scalar_size(type.scalar);
    bc_table table = {.type = type};
    table.type.access = KVM_IN;
    table.name = bc_sprintf(module->arena, "%s_table%u", im->kernel->name, module->tables.count);
    for (uint32_t d = 0; d < type.rank; d++) size *= table.shape[d] = path->shape[d];
    table.data = bc_alloc(module->arena, size, 1);
    BC_PUSH(module->arena, module->tables, table);
    return bc_table_value(im->b.code, module->tables.count - 1, table.type, table.name);
}

static void declare_leaves(spv_importer *im, const spv_storage *storage, bc_op op, const spv_type *type,
                           leaf_path path) {
    spv_charge(im, 1);
    if (type->members) {
        for (uint32_t k = 0; k < type->length; k++) {
            leaf_path inner = path;
            inner.leaf += type->members[k].first_leaf;
            declare_leaves(im, storage, op, type->members[k].type, inner);
        }
    } else if (type->element) {
        if (path.rank < KVM_MAX_RANK) path.shape[path.rank++] = 1;
        path.shape[path.rank - 1] *= type->length;
        declare_leaves(im, storage, op, type->element, path);
    } else if (type->scalar) {
        if (!path.rank) path.shape[path.rank++] = 1;
        kvm_type array = {spv_memory_type(type), 1, (uint8_t)path.rank, KVM_INOUT};
        storage->refs[path.leaf] =
            storage->is_table ? declare_table(im, array, &path) : declare_array(im, op, array, &path);
    }
}

static void fill_tables(spv_importer *im, const bc_ref *leaves, const spv_type *type, const bc_ref *parts) {
    if (type->scalar == type) {
        const bc_value *values = im->b.code->values.at;
        bc_table *table = &im->module->tables.at[values[*leaves].bits];
        unsigned size = bc_scalar_size(table->type.scalar);
        bc_store_scalar(table->type.scalar, (void *)table->data, table->size / size, values[*parts].bits);
        table->size += size;
    }
    for (uint32_t k = 0, first; k < type->length; k++) {
        const spv_type *child = spv_child(im, type, k, &first);
        fill_tables(im, leaves + (type->members ? type->members[k].first_leaf : 0), child, parts + first);
    }
}

/* Compilers index a constant array by copying it to a variable, which then becomes a table. */
static void place_in_arrays(spv_importer *im, spv_storage *storage, const spv_type *type, bc_op op) {
    const spv_usage *usage = spv_usage_of(im, storage->variable);
    if (type->scalars > SPV_MAX_SCALARS)
        spv_refuse(im, "a variable is past the limit of %s",
                   op == BC_SHARED ? "48 KiB of shared memory" : "256 KiB of local memory");
    spv_value constant = usage->constant ? spv_find(im, usage->constant)->is.value : (spv_value){0};
    storage->kind = SPV_LEAVES;
    storage->refs = BC_NEW(im->scratch, bc_ref, type->leaves);
    storage->is_table = op == BC_LOCAL && !im->is_survey && !usage->is_changed && constant.type == type;
    declare_leaves(im, storage, op, type,
                   (leaf_path){.name = spv_identifier(im, storage->variable->notes.name)});
    if (storage->is_table) fill_tables(im, storage->refs, type, constant.parts);
}

static void place_in_registers(spv_importer *im, spv_storage *storage, const spv_type *type) {
    storage->kind = SPV_REGISTERS;
    storage->refs = spv_new_registers(im, type, spv_identifier(im, storage->variable->notes.name));
    spv_value zero = spv_zero(im, type);
    for (uint32_t k = 0; k < type->scalars; k++) bc_assign(&im->b, storage->refs[k], zero.parts[k]);
}

static void place(spv_importer *im, spv_storage *storage, const spv_type *type, SpvStorageClass class) {
    bool is_own = class == SpvStorageClassFunction || class == SpvStorageClassPrivate;
    if (type->unsupported) {
        storage->unsupported = type->unsupported;
    } else if (type->is_opaque) {
        storage->unsupported = "images and samplers in variables";
    } else if (class == SpvStorageClassInput && storage->variable->notes.is_builtin) {
        storage->kind = SPV_BUILTIN;
    } else if (class == SpvStorageClassWorkgroup) {
        if (type->notes->is_block)
            storage->unsupported = "shared blocks with an explicit layout";
        else
            place_in_arrays(im, storage, type, BC_SHARED);
    } else if (!is_own) {
        storage->unsupported = "the inputs and outputs of other stages";
    } else if (spv_usage_of(im, storage->variable)->is_indexed || type->scalars > MAX_REGISTER_SCALARS) {
        place_in_arrays(im, storage, type, BC_LOCAL);
    } else {
        place_in_registers(im, storage, type);
    }
}

void spv_declare_variable(spv_importer *im) {
    const spv_type *pointer = spv_type_at(im, 1);
    SPV_NEED(im, pointer->kind == SPV_POINTER, "a variable's type is no pointer");
    if (pointer->element->kind == SPV_POINTER) spv_refuse(im, "variable pointers are not supported");
    spv_id *variable = spv_id_at(im, 2);
    SpvStorageClass class = spv_word(im, 3);
    SPV_NEED(im, !variable->at || variable->at == im->inst.at, "an id is defined twice");
    if (!im->is_survey && !spv_usage_of(im, variable)->is_used) return;
    /* All calls of a function share its arrays. */
    if (!variable->is.storage || variable->is.storage->kind != SPV_LEAVES) {
        spv_storage *storage = BC_NEW(im->scratch, spv_storage, 1);
        *storage = (spv_storage){.kind = SPV_REFUSED, .variable = variable};
        place(im, storage, pointer->element, class);
        spv_point_at(im, variable, pointer->element, storage);
    }
    /* Shared memory starts as zeros, which is the only initializer that it may have. */
    if (im->inst.count > 4 && class != SpvStorageClassWorkgroup) spv_store_id(im, spv_pointer_at(im, 2), 4);
}
