/* LLVM's builder, more briefly. */
#include "exec_cpu/native/compiler/generator.h"

#include <string.h>

static LLVMTypeRef scalar_type(kvm_scalar type) {
    if (type == KVM_BOOL) return LLVMInt1Type();
    if (bc_is_float(type)) return type == KVM_F32 ? LLVMFloatType() : LLVMDoubleType();
    return LLVMIntType(8 * bc_scalar_size(type));
}

LLVMTypeRef gen_type(kvm_scalar type, gen_form form) {
    if (form != GEN_LANES) return scalar_type(type);
    return LLVMVectorType(scalar_type(type == KVM_BOOL ? KVM_U32 : type), VECTOR_LANES);
}

bool gen_is_vector(ir value) {
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
}

LLVMTypeRef gen_type_like(ir like, LLVMTypeRef scalar) {
    return gen_is_vector(like) ? LLVMVectorType(scalar, LLVMGetVectorSize(LLVMTypeOf(like))) : scalar;
}

static LLVMTypeRef element_of(ir like) {
    return gen_is_vector(like) ? LLVMGetElementType(LLVMTypeOf(like)) : LLVMTypeOf(like);
}

static ir repeated(ir like, ir constant) {
    if (!gen_is_vector(like)) return constant;
    ir lanes[VECTOR_LANES];
    for (unsigned lane = 0; lane < VECTOR_LANES; lane++) lanes[lane] = constant;
    return LLVMConstVector(lanes, VECTOR_LANES);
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
    if (!bc_is_float(type)) return LLVMConstInt(scalar_type(type), bits, false);
    return LLVMConstBitCast(LLVMConstInt(scalar_type(bc_unsigned(type)), bits, false), scalar_type(type));
}

ir gen_ramp(uint32_t first, uint32_t step) {
    ir lanes[VECTOR_LANES];
    for (unsigned lane = 0; lane < VECTOR_LANES; lane++) lanes[lane] = gen_u32(first + lane * step);
    return LLVMConstVector(lanes, VECTOR_LANES);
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

ir gen_choose(generator *g, ir condition, ir a, ir b) {
    return LLVMBuildSelect(g->b, condition, a, b, "");
}

ir gen_cast(generator *g, LLVMOpcode op, ir value, LLVMTypeRef scalar) {
    return LLVMBuildCast(g->b, op, value, gen_type_like(value, scalar), "");
}

ir gen_splat(generator *g, ir scalar) {
    ir empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), VECTOR_LANES));
    return LLVMBuildShuffleVector(g->b, LLVMBuildInsertElement(g->b, empty, scalar, gen_u32(0), ""), empty,
                                  gen_ramp(0, 0), "");
}

ir gen_lane(generator *g, ir vector, unsigned lane) {
    return LLVMBuildExtractElement(g->b, vector, gen_u32(lane), "");
}

ir gen_shuffle(generator *g, ir a, ir b, const unsigned *lanes, unsigned count) {
    ir picks[KVM_MAX_COMPONENTS * VECTOR_LANES];
    for (unsigned k = 0; k < count; k++) picks[k] = gen_u32(lanes[k]);
    return LLVMBuildShuffleVector(g->b, a, b, LLVMConstVector(picks, count), "");
}

ir gen_concatenate(generator *g, ir a, ir b) {
    unsigned lanes[2 * VECTOR_LANES];
    for (unsigned k = 0; k < 2 * VECTOR_LANES; k++) lanes[k] = k;
    return gen_shuffle(g, a, b, lanes, 2 * VECTOR_LANES);
}

ir gen_intrinsic(generator *g, const char *name, ir *arguments, unsigned count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    ir function = LLVMGetIntrinsicDeclaration(g->module, id, &type, LLVMIntrinsicIsOverloaded(id));
    return LLVMBuildCall2(g->b, LLVMGlobalGetValueType(function), function, arguments, count, "");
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

void gen_store(generator *g, ir value, ir pointer) {
    LLVMSetAlignment(LLVMBuildStore(g->b, value, pointer), 1);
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
