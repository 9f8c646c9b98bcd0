/* Constants, and the defines that set specialization constants. */
#include "assembler/number.h"
#include "assembler/spirv/importer.h"

#include <stdio.h>
#include <string.h>

uint32_t spv_constant_at(spv_importer *im, uint32_t k) {
    uint64_t bits = 0;
    SPV_NEED(im, spv_is_known(im, spv_scalar_at(im, k), &bits), "an operand that must be constant is not");
    return bits > UINT32_MAX ? UINT32_MAX : (uint32_t)bits;
}

/* Several constants may share a number, so a name stands for its number. The last define wins. */
static void match_name(spv_importer *im, const bc_map *names, const spv_id *constant, const char *name) {
    const uint32_t *define =
        name && constant->notes.has_spec_id ? bc_map_find(names, name, strlen(name)) : NULL;
    if (!define) return;
    im->request->defines_used[*define - 1] = true;
    uint32_t *slot = bc_map_slot(im->arena, &im->spec_defines, &constant->notes.spec_id, sizeof(uint32_t));
    if (*slot < *define) *slot = *define;
}

static void match_block_size(spv_importer *im, const bc_map *names) {
    static const char *const axes[] = {"local_size_x", "local_size_y", "local_size_z"};
    for (uint32_t k = 0; k < 3; k++) {
        const spv_id *size = spv_id_at(im, 3 + k);
        match_name(im, names, size, axes[k]);
        if (size->notes.has_spec_id)
            *bc_map_slot(im->arena, &im->block_defaults, &size->notes.spec_id, sizeof(uint32_t)) = 1;
    }
}

/* A block's size and a named constant with the same id are meant to be equal, but each has its own default.
 * That of the size is 1 unless the shader states one, so 1 gives way. */
static void share_block_defaults(spv_importer *im) {
    bc_map word_types = {0};
    BC_EACH (const uint32_t, at, im->globals) {
        spv_fetch(im, *at);
        if (im->inst.op == SpvOpTypeInt && spv_word(im, 2) == 32)
            bc_map_slot(im->arena, &word_types, &im->inst.words[1], sizeof(uint32_t));
        const spv_id *constant = im->inst.op == SpvOpSpecConstant ? spv_id_at(im, 2) : NULL;
        if (!constant || !constant->notes.has_spec_id ||
            !bc_map_find(&word_types, &im->inst.words[1], sizeof(uint32_t)))
            continue;
        uint32_t id = constant->notes.spec_id, own = spv_word(im, 3);
        uint32_t *shared = bc_map_find(&im->block_defaults, &id, sizeof id);
        if (!shared || own == 1 || bc_map_find(&im->spec_defines, &id, sizeof id)) continue;
        if (*shared != 1 && *shared != own)
            spv_refuse(im,
                       "the block's size and a constant share the id %u, but their defaults are %u and %u: "
                       "make them equal, or set both with -D %u=VALUE",
                       id, *shared, own, id);
        *shared = own;
    }
}

void spv_match_defines(spv_importer *im) {
    bc_map names = {0};
    for (uint32_t i = 0; i < im->request->define_count; i++) {
        const char *define = im->request->defines[i];
        *bc_map_slot(im->arena, &names, define, strcspn(define, "=")) = i + 1;
    }
    BC_EACH (spv_id *const, id, im->ids) {
        if (!(*id)->notes.has_spec_id) continue;
        char number[16];
        (void)snprintf(number, sizeof number, "%u", (*id)->notes.spec_id);
        match_name(im, &names, *id, number);
        match_name(im, &names, *id, (*id)->notes.name);
    }
    BC_EACH (const uint32_t, at, im->modes) {
        spv_fetch(im, *at);
        if (spv_word(im, 2) == SpvExecutionModeLocalSizeId) match_block_size(im, &names);
    }
    if (im->workgroup_size && im->workgroup_size->at) {
        spv_fetch(im, im->workgroup_size->at);
        if (im->inst.op == SpvOpSpecConstantComposite) match_block_size(im, &names);
    }
    share_block_defaults(im);
    for (size_t i = 0; i < im->request->define_count; i++) {
        const char *define = im->request->defines[i];
        const uint32_t *last = bc_map_find(&names, define, strcspn(define, "="));
        im->request->defines_used[i] |= im->request->defines_used[*last - 1];
    }
}

static uint64_t parse_define(spv_importer *im, const char *define, const spv_type *type) {
    const char *text = strchr(define, '=') ? strchr(define, '=') + 1 : "";
    size_t length = strlen(text);
    if (type->kind == SPV_BOOL && length == 1 && strchr("01", *text)) return *text == '1';
    if (length > 1 && type->kind == SPV_INT && strchr("uU", text[length - 1])) length--;
    if (length > 1 && type->kind == SPV_FLOAT && strchr("fF", text[length - 1]) &&
        strchr("0123456789.", text[length - 2]) && !strpbrk(text, "xX"))
        length--;
    kvm_scalar scalar = type->kind == SPV_BOOL ? KVM_BOOL : spv_memory_type(type);
    asm_number number;
    uint64_t bits = 0;
    asm_number_fault fault = asm_number_parse(im->scratch, text, length, &number);
    if (!fault) fault = asm_number_bits(&number, scalar, &bits);
    if (!fault) return bits;
    spv_refuse_define(
        im, define,
        bc_sprintf(im->scratch, "'%s' %s", text, asm_number_complaint(im->scratch, fault, scalar)));
}

static void declare_scalar(spv_importer *im, uint64_t bits) {
    spv_value result = spv_result(im);
    const spv_type *type = result.type;
    SPV_NEED(im, type->scalar == type, "a scalar constant has another type");
    if (type->width == 64) bits |= (uint64_t)spv_word(im, 4) << 32;
    const spv_notes *notes = &spv_id_at(im, 2)->notes;
    const uint32_t *define = bc_map_find(&im->spec_defines, &notes->spec_id, sizeof(uint32_t));
    const uint32_t *shared = bc_map_find(&im->block_defaults, &notes->spec_id, sizeof(uint32_t));
    if (notes->has_spec_id && shared && type->kind == SPV_INT && type->width == 32) bits = *shared;
    if (notes->has_spec_id && define) bits = parse_define(im, im->request->defines[*define - 1], type);
    result.parts[0] =
        spv_decode(im, type, bc_constant(im->b.code, type->width == 64 ? KVM_U64 : KVM_U32, bits));
}

/* The instruction within is translated like any other, and folds. */
static void declare_operation(spv_importer *im) {
    spv_inst outer = im->inst;
    SpvOp op = spv_word(im, 3);
    uint32_t *words = bc_duplicate(im->scratch, outer.words + 1, outer.count - 1, sizeof *words);
    words[1] = outer.words[1];
    words[2] = outer.words[2];
    im->inst = (spv_inst){words, outer.count - 1, outer.at, op};
    if (!spv_arithmetic(im) && !spv_composite(im)) spv_refuse_instruction(im);
    im->inst = outer;
}

bool spv_declare_constant(spv_importer *im) {
    switch (im->inst.op) {
    case SpvOpConstantTrue:
    case SpvOpSpecConstantTrue: declare_scalar(im, 1); break;
    case SpvOpConstantFalse:
    case SpvOpSpecConstantFalse: declare_scalar(im, 0); break;
    case SpvOpConstant:
    case SpvOpSpecConstant: declare_scalar(im, spv_word(im, 3)); break;
    case SpvOpSpecConstantOp: declare_operation(im); break;
    case SpvOpConstantComposite:
    case SpvOpSpecConstantComposite:
    case SpvOpConstantNull:
    case SpvOpUndef:
        if (spv_type_at(im, 1)->unsupported || spv_type_at(im, 1)->is_opaque) return true;
        spv_composite(im);
        break;
    default: return false;
    }
    spv_value value = spv_value_at(im, 2);
    for (uint32_t k = 0; k < value.type->scalars; k++)
        if (!bc_is_constant(im->b.code, value.parts[k]))
            spv_refuse(im, "a specialization constant cannot be computed: it may divide by zero");
    spv_id_at(im, 2)->is.is_constant = true;
    return true;
}
