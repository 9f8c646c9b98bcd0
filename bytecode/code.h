/* The in-memory form of one function's code: typed values, and instructions in structured order.
 *
 * One form serves every stage, each a subset of the one before:
 *   written   as in the file: vectors, `for`, `else if`, calls, math
 *   scalar    no vectors, `for` or conditional `return`; what the verifier's flow checks read
 *   lowered   what an executor or the host interpreter reads; see lower.h
 *
 * A value's bits sit in the low end of a uint64_t with zeros above, a negative i32 too. */
#ifndef BYTECODE_CODE_H
#define BYTECODE_CODE_H

#include "bytecode/limits.h"
#include "bytecode/ops.h"
#include "bytecode/support/arena.h"
#include "bytecode/support/map.h"
#include "bytecode/types.h"

/* An index into a bc_code's values. */
typedef uint32_t bc_ref;
#define BC_NONE UINT32_MAX

/* The first four are the file format's numbers. */
typedef enum bc_value_kind {
    BC_REGISTER = 0, /* also a parameter or a counter */
    BC_CONSTANT = 1, /* a scalar; `bits` holds it */
    BC_BUILTIN = 2,  /* `bits` is a bc_builtin */
    BC_TABLE = 3,    /* `bits` indexes the module's tables */
    BC_SHARED_ARRAY, /* lowered kernels only; `bits` counts its elements */
    BC_LOCAL_ARRAY   /* likewise */
} bc_value_kind;

/* The file format's numbers. The first five are u32x3, the others u32. */
typedef enum bc_builtin {
    BC_GID,
    BC_LID,
    BC_BID,
    BC_BDIM,
    BC_GDIM,
    BC_LANE,
    BC_WARP,
    BC_BUILTIN_LIMIT
} bc_builtin;

extern const char *const bc_builtin_names[BC_BUILTIN_LIMIT];

/* A vector is followed by one value for each component, of its own kind and name: `v.y` is value v + 2. */
typedef struct bc_value {
    kvm_type type;     /* KVM_NO_TYPE only after an error has been reported */
    uint8_t kind;      /* a bc_value_kind */
    uint8_t component; /* 1 to 4 for a vector's x to w, else 0 */
    uint8_t rows;      /* of an array's matrices, or of the matrix that starts at this register; else 0 */
    uint64_t bits;     /* see the kinds */
    const char *name;  /* a register's or table's name; NULL for a temporary */
} bc_value;

typedef struct bc_loc {
    uint32_t line;   /* 0 if unknown */
    uint16_t column; /* in characters; 0 if unknown or too large */
    uint16_t file;   /* indexes the module's files */
} bc_loc;

/* An instruction reads all of its operands before it writes a result. ops.def gives each one's layout. */
typedef struct bc_inst {
    uint16_t op; /* a bc_op */
    uint16_t dst_count, src_count;
    bool is_counted; /* a LOOP that was a `for`; see analysis/loops.h */
    bool is_cold;    /* a LOOP that few threads run, so that it is not worth making larger */
    uint32_t aux;
    uint32_t origin; /* the written instruction that this came from; once inlined, the kernel's own */
    bc_loc loc;
    bc_ref *dst, *src;
    const char *text; /* never NULL if the opcode carries one */
} bc_inst;

typedef struct bc_code {
    bc_arena *arena;
    BC_LIST(bc_value) values;
    BC_LIST(bc_inst) insts;
    BC_LIST(bc_ref) params; /* from the scalar stage on, one for each component of a vector */
    bc_map interned;        /* constants, built-ins and tables, plus one */
} bc_code;

static inline kvm_type bc_type_of(const bc_code *code, bc_ref ref) {
    return code->values.at[ref].type;
}

static inline kvm_scalar bc_scalar_of(const bc_code *code, bc_ref ref) {
    return code->values.at[ref].type.scalar;
}

static inline bool bc_is_constant(const bc_code *code, bc_ref ref) {
    return code->values.at[ref].kind == BC_CONSTANT;
}

static inline bool bc_is_register(const bc_code *code, bc_ref ref) {
    return code->values.at[ref].kind == BC_REGISTER;
}

/* How many component values follow a value of this type. */
static inline unsigned bc_component_count(kvm_type type) {
    return type.rank == 0 && type.components > 1 ? type.components : 0;
}

/* Component `k` (from 0) of a vector. Anything else stands for each of its components. */
static inline bc_ref bc_component(const bc_code *code, bc_ref ref, unsigned k) {
    return bc_component_count(bc_type_of(code, ref)) ? ref + 1 + k : ref;
}

/* The vector that a component belongs to, or the value itself. */
static inline bc_ref bc_whole(const bc_code *code, bc_ref ref) {
    return ref - code->values.at[ref].component;
}

/* Which component of its element a scalar access names, from 0. */
static inline unsigned bc_access_component(const bc_inst *inst) {
    return inst->aux ? inst->aux - 1 : 0;
}

/* How many operands follow the indices of an access. */
static inline unsigned bc_access_value_count(bc_op op) {
    return op == BC_LOAD || op == BC_ATOMIC_LOAD ? 0 : op == BC_ATOMIC_CAS ? 2 : 1;
}

/* Adds a value, and its components. Names and texts are borrowed, and must outlive the code. */
bc_ref bc_add_value(bc_code *code, bc_value value);
bc_ref bc_add_register(bc_code *code, kvm_type type, const char *name);

/* These give the same value each time. `bits` is cut to the type's width. */
bc_ref bc_constant(bc_code *code, kvm_scalar type, uint64_t bits);
bc_ref bc_builtin_value(bc_code *code, bc_builtin builtin);
bc_ref bc_table_value(bc_code *code, uint32_t table, kvm_type type, const char *name);

/* Appends an instruction whose operands the caller fills in. The pointer holds until the next one. */
bc_inst *bc_add_inst(bc_code *code, bc_op op, unsigned dst_count, unsigned src_count, bc_loc loc);

/* Appends a copy that has operand lists of its own. `inst` must not lie in `code`'s current list. */
bc_inst *bc_add_copy(bc_code *code, const bc_inst *inst);

bool bc_contains(const bc_code *code, bc_op op);

/* Removes every NOP. */
void bc_compact(bc_code *code);

/* For each instruction of well-nested code, the index of its partner:
 *   IF, THEN, ELSE    the ELSE_IF, ELSE or END that ends the arm
 *   LOOP, FOR         its END
 *   END               its IF, LOOP or FOR
 *   BREAK, CONTINUE   its LOOP or FOR */
uint32_t *bc_partners(bc_arena *arena, const bc_code *code);

/* For each value, the index of the one instruction that assigns it, or else one of these. */
#define BC_NEVER_ASSIGNED UINT32_MAX
#define BC_ASSIGNED_OFTEN (UINT32_MAX - 1)
uint32_t *bc_find_assignments(bc_arena *arena, const bc_code *code);

/* Whether some register is assigned more than once. */
bool bc_has_variables(const bc_code *code);

/* For each value, how many operands name it. */
uint32_t *bc_count_uses(bc_arena *arena, const bc_code *code);

/* A value as a message names it: "pos.x", "gid.y", "12". */
typedef struct bc_value_text {
    char text[96];
} bc_value_text;
bc_value_text bc_value_name(const bc_code *code, bc_ref ref);

#endif
