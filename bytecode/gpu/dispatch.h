/* The host's side of GPU code. Nothing here needs the code itself, so a cache hit lowers nothing.
 *
 * To load a kernel, translate BC_GPU_FIRST_VARIANT. To launch it:
 *   1. bc_gpu_choose_variant, from that variant's interface. Translate the choice if it is new.
 *   2. For each bc_gpu_next_slice: take the next ticket, bc_gpu_write_arguments, and dispatch.
 *   3. After any number of dispatches, of any launches, wait and call bc_gpu_read_status.
 *
 * Every dispatch first reads the status words, and does nothing if one with a lower ticket has halted: has
 * trapped, paused, printed or been stopped. So one whose interface says `may_halt` must end, and its writes
 * be visible, before the next starts. After a halt, read its lines and zero the status words. Then either
 * fail that launch, or go on with everything that was skipped. A slice that has paused comes first, with
 * `resumes` set. vm/gpu/batch.c does all that. */
#ifndef BYTECODE_GPU_DISPATCH_H
#define BYTECODE_GPU_DISPATCH_H

#include "bytecode/specialise.h"

/* What a kernel's loops do about running long. */
typedef enum bc_gpu_pace {
    BC_GPU_SHORT,    /* nothing */
    BC_GPU_POLLED,   /* now and then they look for a stop, or another thread's trap */
    BC_GPU_RESUMABLE /* they spend fuel, and pause when it runs out */
} bc_gpu_pace;

typedef struct bc_gpu_variant {
    bc_checks checks;
    bc_gpu_pace pace;
    uintptr_t unaligned; /* some array lies off its bc_gpu_array_alignment. A bool, but with no padding */
    const bc_constants *constants; /* NULL unless it is specialised; no cache may then hold it */
} bc_gpu_variant;

#define BC_GPU_FIRST_VARIANT ((bc_gpu_variant){.checks = BC_UNCHECKED, .pace = BC_GPU_SHORT})

/* The bytes that one access to an array of this type may span, if the array is aligned to as many. It divides
 * the element's size, so every element is aligned as the first is. */
static inline unsigned bc_gpu_array_alignment(kvm_type type) {
    enum { WIDEST_ACCESS = 16 };
    return 1u << __builtin_ctz(bc_element_size(type) | WIDEST_ACCESS);
}

typedef enum bc_gpu_input_kind {
    /* Numbers that the launch gives: each is a bc_input. */
    BC_GPU_SCALAR = BC_INPUT_SCALAR,
    BC_GPU_LENGTH = BC_INPUT_LENGTH,
    BC_GPU_THREADS = BC_INPUT_THREADS,
    /* Arrays, which the argument block holds as 64-bit addresses. */
    BC_GPU_ARRAY,  /* parameter `index` */
    BC_GPU_TABLE,  /* the module's table `index` */
    BC_GPU_STATUS, /* this and the next four: see bc_gpu_dispatch */
    BC_GPU_LINES,
    BC_GPU_STOP,
    BC_GPU_RUNNING,
    BC_GPU_SAVED,
    /* Other numbers, which only bc_gpu_write_arguments need tell apart. */
    BC_GPU_SKEW,        /* the bytes by which parameter `index` lies past a whole word */
    BC_GPU_FIRST_BLOCK, /* the slice's, along the axis in `component` */
    BC_GPU_SLICE_BLOCKS,
    BC_GPU_TICKET,
    BC_GPU_LINE_ROOM,
    BC_GPU_FUEL,
    BC_GPU_RESUMES
} bc_gpu_input_kind;

static inline bool bc_gpu_is_array(bc_gpu_input_kind kind) {
    return kind >= BC_GPU_ARRAY && kind <= BC_GPU_SAVED;
}

typedef struct bc_gpu_input {
    uint8_t kind; /* a bc_gpu_input_kind */
    uint8_t size; /* 4 or 8 bytes */
    uint8_t component;
    bool as_words; /* an array whose address is rounded down to a whole word */
    uint32_t index;
    uint32_t offset; /* in the argument block; a multiple of `size`, and there are no gaps */
} bc_gpu_input;

/* Items that lie `offset` bytes from the start of their interface. */
typedef struct bc_gpu_span {
    uint32_t offset, count;
} bc_gpu_span;

/* All that the host needs to know about one variant. It is `size` bytes without a pointer, so a copy that is
 * aligned to 8 bytes serves as well, for an equal kernel (see key.h) and build of the library. */
typedef struct bc_gpu_interface {
    uint32_t size;
    uint32_t workgroup[3];
    uint32_t block[3];
    uint32_t argument_bytes;
    uint32_t shared_bytes;           /* the kernel's and the passes' own; each array is padded to 8 bytes */
    uint32_t nesting;                /* of the deepest instruction */
    uint32_t instructions;           /* in the code */
    uint32_t iteration_instructions; /* that count as one iteration */
    uint64_t saved_bytes;            /* for each block of a slice; 0 if it never pauses */
    uint32_t upkeep; /* loop iterations that a dispatch may make beyond its fuel or `short_iterations` */
    bool may_halt, prints;
    bool uses_native_warps;
    bc_gpu_span inputs;        /* bc_gpu_input: only those that the code reads */
    bc_gpu_span worth_knowing; /* bc_input: for a general variant's specialiser */

    /* The rest is private; see records.h. */
    uint32_t fuel_shares;
    bool has_unbounded_loop;
    bc_gpu_span guards, sites, site_data, loops, terms;
} bc_gpu_interface;

static inline const bc_gpu_input *bc_gpu_inputs(const bc_gpu_interface *interface) {
    return (const bc_gpu_input *)((const char *)interface + interface->inputs.offset);
}

static inline const bc_input *bc_gpu_worth_knowing(const bc_gpu_interface *interface) {
    return (const bc_input *)((const char *)interface + interface->worth_knowing.offset);
}

typedef struct bc_gpu_launch {
    const bc_function *function;
    const uint32_t *threads; /* three; never 0 */
    const bc_argument *args; /* one for each parameter */
} bc_gpu_launch;

/* The most loop iterations that the threads that run in step make between them, as far as the arguments
 * prove it; else UINT64_MAX. A loop that is skipped counts as one, and a long trip as several. */
uint64_t bc_gpu_count_launch(const bc_gpu_interface *first, const bc_gpu_launch *launch);

/* The pace is BC_GPU_SHORT if that count is at most `short_iterations`, and else `long_pace`. */
bc_gpu_variant bc_gpu_choose_variant(const bc_gpu_interface *first, const bc_gpu_launch *launch,
                                     uint64_t short_iterations, bc_gpu_pace long_pace);

/* A box of a launch's blocks: the workgroups of one dispatch. */
typedef struct bc_gpu_slice {
    uint32_t first[3], count[3];
} bc_gpu_slice;

/* Steps `slice`, which starts as zeros, to the next one; false after the last. It has at most `max_grid`
 * blocks along each axis and `budget` (at least 1) in all. The budget may differ from call to call. */
bool bc_gpu_next_slice(bc_gpu_slice *slice, const uint32_t blocks[3], const uint32_t max_grid[3],
                       uint64_t budget);

enum {
    BC_GPU_STATUS_WORDS = 32,
    BC_GPU_LINES_HEADER_WORDS = 4,
    BC_GPU_MAX_LINES_WORDS = 1 << 28,
    BC_GPU_MAX_ARGUMENT_BYTES = 4096 /* but for 8 bytes for each table that is an input */
};

/* Addresses are the device's. One that the interface has no input for is ignored. */
typedef struct bc_gpu_dispatch {
    bc_gpu_slice slice;
    uint32_t ticket;        /* from 1, and rising until the status is next read; below 2^31 */
    uint64_t status;        /* BC_GPU_STATUS_WORDS, which start as zeros; best in the device's own memory */
    uint64_t stop;          /* one word, which the host sets to end BC_GPU_POLLED kernels; seldom read */
    uint64_t running;       /* one word, where a BC_GPU_POLLED kernel puts its ticket for the host */
    const uint64_t *tables; /* by the module's numbers */

    /* If it `prints`: words whose header starts as zeros. Dispatches may share them, since a line halts. */
    uint64_t lines;
    uint32_t lines_words;

    /* If it has `saved_bytes`: that many for each block, aligned to 8, under 8 GiB in all. They may start as
     * anything, and dispatches that follow each other may share them. */
    uint64_t saved;
    uint32_t fuel; /* loop iterations before a pause: at least 1, and below 2^31. Under a driver's loop limit,
                      at most the limit less the interface's `upkeep` */
    bool resumes;
} bc_gpu_dispatch;

/* Fills the interface's `argument_bytes` at `block`. */
void bc_gpu_write_arguments(const bc_gpu_interface *interface, const bc_gpu_launch *launch,
                            const bc_gpu_dispatch *dispatch, void *block);

typedef enum bc_gpu_outcome {
    BC_GPU_FINISHED,
    BC_GPU_TRAPPED,
    BC_GPU_STOPPED,
    BC_GPU_PAUSED,
    BC_GPU_PRINTED /* and finished. One that halts for another cause may have printed too */
} bc_gpu_outcome;

/* Unless every dispatch has finished, sets `*ticket` to the one that halted. */
bc_gpu_outcome bc_gpu_read_status(const uint32_t status[BC_GPU_STATUS_WORDS], uint32_t *ticket);

/* After BC_GPU_TRAPPED: the message, place and thread. `interface` is that of the dispatch that halted. */
kvm_status bc_gpu_describe_trap(const bc_gpu_interface *interface, const bc_module *module,
                                const uint32_t status[BC_GPU_STATUS_WORDS], kvm_error *error);

/* The `lines_words` with which a dispatch drops no line unless its text exceeds BC_MAX_PRINT_BYTES. At most
 * 256 MiB and the header. `most_runs` bounds how often the dispatch runs any one `print`. */
uint32_t bc_gpu_lines_needed(const bc_gpu_interface *interface, uint64_t most_runs);

/* How many of the `lines_words` are in use, the header included. */
uint32_t bc_gpu_lines_used(const uint32_t header[BC_GPU_LINES_HEADER_WORDS], uint32_t lines_words);

/* Hands over each line, a thread's in program order, and sets `*dropped` to the number that had no room.
 * The allocator serves long lines. Zeroing the header then makes room for the launch's next dispatch. */
typedef void bc_gpu_line_sink(void *user, const uint32_t gid[3], const char *line, size_t length);
kvm_status bc_gpu_read_lines(const bc_gpu_interface *interface, const uint32_t *lines, uint32_t lines_words,
                             const kvm_allocator *allocator, bc_gpu_line_sink *sink, void *user,
                             uint64_t *dropped);

#endif
