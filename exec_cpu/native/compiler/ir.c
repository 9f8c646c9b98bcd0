/* LLVM's builder, more briefly. */
#include "exec_cpu/native/compiler/generator.h"

#include <string.h>

LLVMTypeRef gen_scalar_type(kvm_scalar type) {
    if (type == KVM_BOOL) return LLVMInt1Type();
    if (bc_is_float(type)) return type == KVM_F32 ? LLVMFloatType() : LLVMDoubleType();
    return LLVMIntType(8 * bc_scalar_size(type));
}

LLVMTypeRef gen_type(const generator *g, kvm_scalar type, gen_form form) {
    if (form != GEN_LANES) return gen_scalar_type(type);
    bool is_wide_mask = type == KVM_BOOL && !g->request->target.has_mask_registers;
    return LLVMVectorType(gen_scalar_type(is_wide_mask ? KVM_U32 : type), g->vector_lanes);
}

unsigned gen_count_lanes(ir vector) {
    return LLVMGetVectorSize(LLVMTypeOf(vector));
}

bool gen_is_vector(ir value) {
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
}

LLVMTypeRef gen_type_like(ir like, LLVMTypeRef scalar) {
    return gen_is_vector(like) ? LLVMVectorType(scalar, gen_count_lanes(like)) : scalar;
}

static LLVMTypeRef element_of(ir like) {
    return gen_is_vector(like) ? LLVMGetElementType(LLVMTypeOf(like)) : LLVMTypeOf(like);
}

static ir repeated(ir like, ir constant) {
    if (!gen_is_vector(like)) return constant;
    ir lanes[2 * MOST_VECTOR_LANES];
    for (unsigned lane = 0; lane < gen_count_lanes(like); lane++) lanes[lane] = constant;
    return LLVMConstVector(lanes, gen_count_lanes(like));
}

ir gen_u32(uint32_t value) {
    return LLVMConstInt(LLVMInt32Type(), value, false);
}

ir gen_int(ir like, uint64_t value) {
    return repeated(like, LLVMConstInt(element_of(like), value, false));
}

ir gen_real(ir like, double value) {
    return repeated(like, LLVMConstReal(element_of(like), value));
}

ir gen_constant(kvm_scalar type, uint64_t bits) {
    if (!bc_is_float(type)) return LLVMConstInt(gen_scalar_type(type), bits, false);
    return LLVMConstBitCast(LLVMConstInt(gen_scalar_type(bc_unsigned(type)), bits, false),
                            gen_scalar_type(type));
}

ir gen_ramp(const generator *g, uint32_t first, uint32_t step) {
    ir lanes[MOST_VECTOR_LANES];
    for (unsigned lane = 0; lane < g->vector_lanes; lane++) lanes[lane] = gen_u32(first + lane * step);
    return LLVMConstVector(lanes, g->vector_lanes);
}

ir gen_op(generator *g, LLVMOpcode op, ir a, ir b) {
    return LLVMBuildBinOp(g->b, op, a, b, "");
}

ir gen_op_int(generator *g, LLVMOpcode op, ir a, uint64_t b) {
    return gen_op(g, op, a, gen_int(a, b));
}

ir gen_compare(generator *g, LLVMIntPredicate predicate, ir a, ir b) {
    return LLVMBuildICmp(g->b, predicate, a, b, "");
}

ir gen_compare_int(generator *g, LLVMIntPredicate predicate, ir a, uint64_t b) {
    return gen_compare(g, predicate, a, gen_int(a, b));
}

ir gen_not(generator *g, ir a) {
    return LLVMBuildNot(g->b, a, "");
}

ir gen_choose(generator *g, ir condition, ir a, ir b) {
    return LLVMBuildSelect(g->b, condition, a, b, "");
}

ir gen_cast(generator *g, LLVMOpcode op, ir value, LLVMTypeRef scalar) {
    return LLVMBuildCast(g->b, op, value, gen_type_like(value, scalar), "");
}

ir gen_splat(generator *g, ir scalar) {
    ir empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), g->vector_lanes));
    return LLVMBuildShuffleVector(g->b, LLVMBuildInsertElement(g->b, empty, scalar, gen_u32(0), ""), empty,
                                  gen_ramp(g, 0, 0), "");
}

ir gen_lane(generator *g, ir vector, unsigned lane) {
    return LLVMBuildExtractElement(g->b, vector, gen_u32(lane), "");
}

ir gen_shuffle(generator *g, ir a, ir b, const unsigned *lanes, unsigned count) {
    ir picks[KVM_MAX_COMPONENTS * MOST_VECTOR_LANES];
    for (unsigned k = 0; k < count; k++) picks[k] = gen_u32(lanes[k]);
    return LLVMBuildShuffleVector(g->b, a, b, LLVMConstVector(picks, count), "");
}

ir gen_slice(generator *g, ir vector, unsigned first, unsigned step, unsigned count) {
    if (count == gen_count_lanes(vector) && step == 1) return vector;
    unsigned lanes[MOST_VECTOR_LANES];
    for (unsigned k = 0; k < count; k++) lanes[k] = first + k * step;
    return gen_shuffle(g, vector, LLVMGetPoison(LLVMTypeOf(vector)), lanes, count);
}

ir gen_concatenate(generator *g, const ir *vectors, unsigned count) {
    if (count == 1) return vectors[0];
    unsigned half = 1, lanes[KVM_MAX_COMPONENTS * MOST_VECTOR_LANES];
    while (2 * half < count) half *= 2;
    ir low = gen_concatenate(g, vectors, half), high = gen_concatenate(g, vectors + half, count - half);
    while (gen_count_lanes(high) < gen_count_lanes(low)) high = gen_concatenate(g, (ir[]){high, high}, 2);
    unsigned length = 2 * gen_count_lanes(low);
    for (unsigned k = 0; k < length; k++) lanes[k] = k;
    return gen_shuffle(g, low, high, lanes, length);
}

/* Whether `count` narrow scalars fill a 32-bit lane, and so come apart and together by shifts. */
static bool fill_a_word(const generator *g, ir vector, unsigned count) {
    LLVMTypeRef scalar = element_of(vector);
    return !g->narrow_types && LLVMGetTypeKind(scalar) == LLVMIntegerTypeKind && count > 1 &&
           LLVMGetIntTypeWidth(scalar) * count == 32;
}

/* Whether four bytes in 16-bit lanes move as two pairs. Only AVX-512 shuffles bytes across a whole vector. */
static bool go_by_halves(const generator *g, ir vector, unsigned count) {
    return g->narrow_types && count == 4 && element_of(vector) == LLVMInt8Type() &&
           !g->request->target.has_avx512;
}

static ir join_bytes(generator *g, ir low, ir high) {
    high = gen_op_int(g, LLVMShl, gen_cast(g, LLVMZExt, high, LLVMInt16Type()), 8);
    return gen_op(g, LLVMOr, gen_cast(g, LLVMZExt, low, LLVMInt16Type()), high);
}

static ir shuffle_together(generator *g, const ir *vectors, unsigned count) {
    unsigned lanes[KVM_MAX_COMPONENTS * MOST_VECTOR_LANES] = {0};
    for (unsigned k = 0; k < count * g->vector_lanes; k++) lanes[k] = k % count * g->vector_lanes + k / count;
    ir low = gen_concatenate(g, vectors, 2);
    ir high = count == 2 ? low : gen_concatenate(g, (ir[]){vectors[2], vectors[count - 1]}, 2);
    return gen_shuffle(g, low, high, lanes, count * g->vector_lanes);
}

ir gen_interleave(generator *g, const ir *vectors, unsigned count) {
    if (count == 1) return vectors[0];
    if (go_by_halves(g, vectors[0], count)) {
        ir halves[] = {join_bytes(g, vectors[0], vectors[1]), join_bytes(g, vectors[2], vectors[3])};
        return LLVMBuildBitCast(g->b, shuffle_together(g, halves, 2),
                                LLVMVectorType(LLVMInt8Type(), count * g->vector_lanes), "");
    }
    if (fill_a_word(g, vectors[0], count)) {
        ir words = gen_ramp(g, 0, 0);
        for (unsigned k = 0; k < count; k++)
            words = gen_op(
                g, LLVMOr, words,
                gen_op_int(g, LLVMShl, gen_cast(g, LLVMZExt, vectors[k], LLVMInt32Type()), k * 32 / count));
        return LLVMBuildBitCast(g->b, words, LLVMVectorType(element_of(vectors[0]), count * g->vector_lanes),
                                "");
    }
    return shuffle_together(g, vectors, count);
}

ir gen_deinterleave(generator *g, ir all, unsigned which, unsigned count) {
    if (go_by_halves(g, all, count)) {
        ir halves = LLVMBuildBitCast(g->b, all, LLVMVectorType(LLVMInt16Type(), 2 * g->vector_lanes), "");
        /* Frozen, or LLVM would make a shuffle of bytes of it again. */
        ir half = LLVMBuildFreeze(g->b, gen_slice(g, halves, which / 2, 2, g->vector_lanes), "");
        return gen_cast(g, LLVMTrunc, gen_op_int(g, LLVMLShr, half, which % 2 ? 8 : 0), LLVMInt8Type());
    }
    if (!fill_a_word(g, all, count)) return gen_slice(g, all, which, count, g->vector_lanes);
    ir words = LLVMBuildBitCast(g->b, all, gen_type(g, KVM_U32, GEN_LANES), "");
    return gen_cast(g, LLVMTrunc, gen_op_int(g, LLVMLShr, words, which * 32 / count), element_of(all));
}

ir gen_call_intrinsic(generator *g, const char *name, LLVMTypeRef *types, unsigned type_count, ir *arguments,
                      unsigned count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    ir function =
        LLVMGetIntrinsicDeclaration(g->module, id, types, LLVMIntrinsicIsOverloaded(id) ? type_count : 0);
    return LLVMBuildCall2(g->b, LLVMGlobalGetValueType(function), function, arguments, count, "");
}

ir gen_intrinsic(generator *g, const char *name, ir *arguments, unsigned count) {
    return gen_call_intrinsic(g, name, &(LLVMTypeRef){LLVMTypeOf(arguments[0])}, 1, arguments, count);
}

ir gen_offset(generator *g, LLVMTypeRef type, ir pointer, ir count) {
    return LLVMBuildGEP2(g->b, type, pointer, &count, 1, "");
}

ir gen_in_frame(generator *g, uint32_t place) {
    return gen_offset(g, LLVMInt8Type(), g->frame, gen_u32(place));
}

ir gen_load(generator *g, LLVMTypeRef type, ir pointer) {
    ir load = LLVMBuildLoad2(g->b, type, pointer, "");
    LLVMSetAlignment(load, 1);
    return load;
}

ir gen_store(generator *g, ir value, ir pointer) {
    ir store = LLVMBuildStore(g->b, value, pointer);
    LLVMSetAlignment(store, 1);
    return store;
}

ir gen_new_variable(generator *g, LLVMTypeRef type) {
    return LLVMBuildAlloca(g->prologue, type, "");
}

ir gen_get(generator *g, ir variable) {
    return gen_load(g, LLVMGetAllocatedType(variable), variable);
}

void gen_annotate(ir instruction, const char *kind, ir metadata) {
    LLVMSetMetadata(instruction, LLVMGetMDKindID(kind, (unsigned)strlen(kind)), metadata);
}

ir gen_new_alias_tag(generator *g, uint32_t number) {
    const char *name = bc_sprintf(g->arena, "memory %u", number);
    ir root = LLVMMDNode((ir[]){LLVMMDString("kernel", (unsigned)strlen("kernel"))}, 1),
       zero = gen_constant(KVM_U64, 0);
    ir type = LLVMMDNode((ir[]){LLVMMDString(name, (unsigned)strlen(name)), root, zero}, 3);
    return LLVMMDNode((ir[]){type, type, zero}, 3);
}

ir gen_tagged(ir access, ir tag) {
    gen_annotate(access, "tbaa", tag);
    return access;
}

ir_block gen_block(generator *g) {
    return LLVMAppendBasicBlock(g->function, "");
}

void gen_jump(generator *g, ir_block to, ir_block next) {
    LLVMBuildBr(g->b, to);
    LLVMPositionBuilderAtEnd(g->b, next);
}

void gen_enter(generator *g, ir_block block) {
    gen_jump(g, block, block);
}

void gen_unless(generator *g, ir condition, ir_block to, gen_odds odds) {
    enum { OFTEN = 200 };
    ir_block next = gen_block(g);
    ir branch = LLVMBuildCondBr(g->b, condition, next, to);
    LLVMPositionBuilderAtEnd(g->b, next);
    if (odds == GEN_EVEN) return;
    ir weights[] = {LLVMMDString("branch_weights", (unsigned)strlen("branch_weights")),
                    gen_u32(odds == GEN_RARELY ? OFTEN : 1), gen_u32(odds == GEN_RARELY ? 1 : OFTEN)};
    gen_annotate(branch, "prof", LLVMMDNode(weights, HANDLE_COUNT(weights)));
}
