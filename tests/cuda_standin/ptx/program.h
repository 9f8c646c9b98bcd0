/* A PTX module, decoded once into the form that the machine runs.
 *
 * Every operand is a slot of the thread's frame: registers, literals and special registers alike. A slot
 * holds its value in the low bits, with zeros above. */
#ifndef CUDA_STANDIN_PTX_PROGRAM_H
#define CUDA_STANDIN_PTX_PROGRAM_H

#include "tests/cuda_standin/machine/regions.h"

typedef enum type_kind {
    TYPE_NONE,
    TYPE_PREDICATE,
    TYPE_BITS,
    TYPE_UNSIGNED,
    TYPE_SIGNED,
    TYPE_FLOAT,
    TYPE_BFLOAT
} type_kind;

typedef struct type {
    uint8_t kind; /* a type_kind */
    uint8_t bits;
} type;

typedef enum state_space {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_SHARED,
    SPACE_LOCAL,
    SPACE_CONST,
    SPACE_PARAM,
    SPACE_COUNT
} state_space;
extern const char *const space_names[SPACE_COUNT];

typedef enum rounding { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP } rounding;

/* How two numbers can relate. A comparison is the set of relations for which it holds. */
enum { IS_LESS = 1, IS_EQUAL = 2, IS_GREATER = 4, IS_UNORDERED = 8 };

typedef enum action {
    DO_COMPUTE,
    DO_AND, /* these three give a defined result from some undefined operands */
    DO_OR,
    DO_SELECT,
    DO_COMPARE_BOTH_WAYS,
    DO_ADD_WITH_CARRY,
    DO_SUBTRACT_WITH_BORROW,
    DO_DIVIDE,
    DO_PACK,
    DO_UNPACK,
    DO_LOAD,
    DO_STORE,
    DO_ATOMIC,
    DO_BRANCH,
    DO_EXIT,
    DO_TRAP,
    DO_NOTHING,
    DO_YIELD,
    DO_READ_CLOCK,
    DO_ACTIVE_MASK,
    DO_BARRIER,
    DO_WARP_BARRIER, /* from here on, the last input is a member mask */
    DO_SHUFFLE,
    DO_VOTE,
    DO_MATCH,
    DO_REDUCE,
} action;

/* The modifier that picks among an instruction's meanings. */
typedef enum mode {
    MODE_NONE,
    MODE_AND,
    MODE_OR,
    MODE_XOR,
    MODE_UP,
    MODE_DOWN,
    MODE_BFLY,
    MODE_IDX,
    MODE_ALL,
    MODE_ANY,
    MODE_UNI,
    MODE_BALLOT,
    MODE_POPC,
    MODE_CAS,
    MODE_COUNT
} mode;

enum slot {
    SLOT_ZERO,
    SLOT_SINK,
    SLOT_CARRY,
    SLOT_TID,
    SLOT_NTID = SLOT_TID + 3,
    SLOT_CTAID = SLOT_NTID + 3,
    SLOT_NCTAID = SLOT_CTAID + 3,
    SLOT_LANEID = SLOT_NCTAID + 3,
    SLOT_WARPID,
    SLOT_LANEMASK_EQ,
    SLOT_LANEMASK_LT,
    SLOT_LANEMASK_LE,
    SLOT_LANEMASK_GT,
    SLOT_LANEMASK_GE,
    SLOT_DYNAMIC_SHARED_SIZE,
    SLOT_CLOCK,
    FIXED_SLOTS
};

enum { MOST_OUTPUTS = 4, MOST_INPUTS = 5 };

typedef struct instruction instruction;
typedef uint64_t computation(const instruction *in, uint64_t a, uint64_t b, uint64_t c, uint64_t d);

struct instruction {
    computation *compute;
    uint64_t result_mask; /* of the destination register, which a load or conversion may not fill */
    uint32_t guard;       /* the instruction is skipped if this slot equals `skip_if` */
    uint8_t skip_if;
    uint8_t action, space, rounding, mode, relations;
    uint8_t elements, input_count;
    type type, source_type;
    bool flushes, saturates, keeps_nan, to_integral, may_contract, negates_predicate, is_aligned,
        is_noncoherent;
    bool takes_carry, gives_carry;
    uint32_t out[MOST_OUTPUTS], in[MOST_INPUTS]; /* an address is the first input */
    uint64_t offset;                             /* added to an address; a branch's target */
    uint64_t address_mask;
    const char *mnemonic; /* equal mnemonics are one pointer */
    uint32_t line;
    uint32_t source_file, source_line; /* from .loc; 0 if there is none */
};

/* Variable number n, unless it is global, lies at address ((n + 1) << VARIABLE_SHIFT) + its alignment in its
 * space. So it is no more aligned than it asks, and no overrun reaches another. Its generic address is
 * GENERIC_WINDOW higher. */
enum { VARIABLE_SHIFT = 20, MOST_VARIABLES = (1 << (32 - VARIABLE_SHIFT)) - 1 };
#define GENERIC_WINDOW UINT64_C(0x2f0000000000)

typedef struct variable {
    char *name;
    state_space space;
    uint64_t address, size;
    uint64_t storage; /* its offset among the bytes of its space */
    bool is_dynamic;  /* shared memory whose size the launch gives */
} variable;

typedef struct initial_slot {
    uint64_t value;
    bool is_undefined;
} initial_slot;

typedef struct kernel {
    char *name;
    const struct program *program;
    instruction *code;
    size_t length;
    initial_slot *slots;
    size_t slot_count;
    size_t first_parameter, parameter_count; /* among the program's variables */
    uint64_t space_size[SPACE_COUNT];
    uint32_t required_block[3]; /* zeros without .reqntid */
    uint32_t most_threads;
    uint32_t most_dynamic_shared;
    bool has_noncoherent_loads;
} kernel;

typedef struct source_file {
    uint32_t number;
    char *name;
} source_file;

typedef struct program {
    unsigned version; /* 63 for 6.3 */
    unsigned target;  /* 75 for sm_75 */
    kernel *kernels;
    size_t kernel_count;
    variable *variables;
    size_t variable_count;
    source_file *files;
    size_t file_count;
    uint8_t *constants;
    void *mnemonics; /* a search tree, which owns their text */
    address_space *memory;
} program;

enum { MOST_STATIC_SHARED = 48 << 10, MOST_CONSTANT = 64 << 10, MOST_THREADS = 1024 };

/* What the module is loaded onto. */
typedef struct ptx_host {
    address_space *memory;
    int device;
    unsigned capability, newest_version;
} ptx_host;

/* On failure `message` names the line and the fault. */
result program_parse(const char *text, const ptx_host *host, program **out, char message[MESSAGE_SIZE]);
void program_free(program *p);

static inline uint64_t low_bits(unsigned count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

/* The value's low bits, extended as the type's sign asks. */
static inline uint64_t extend(type t, uint64_t value) {
    unsigned spare = 64U - t.bits;
    return t.kind == TYPE_SIGNED ? (uint64_t)((int64_t)(value << spare) >> spare) : value << spare >> spare;
}

static inline bool is_float(type t) {
    return t.kind >= TYPE_FLOAT;
}

#endif
